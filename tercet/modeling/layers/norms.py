"""Builds the norm that a config names: LayerNorm, RMSNorm or a user's part."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from ...configuration.parts import find_part


class RMSNorm(nn.RMSNorm):
    """Computes x / √(mean(x²) + ε) · weight (Zhang and Sennrich 2019)."""

    def forward(self, hidden: Tensor) -> Tensor:
        # Under autocast the input can have a lower precision than the weight, and the kernels need the same.
        hidden = hidden.to(torch.promote_types(hidden.dtype, self.weight.dtype))
        is_cpu_step = self.training and hidden.is_cpu and not torch.compiler.is_compiling()
        rms_norm = _CpuRMSNorm.apply if is_cpu_step and self.weight.dtype == torch.float32 else F.rms_norm
        return rms_norm(hidden, self.normalized_shape, self.weight, self.eps)


class _CpuRMSNorm(torch.autograd.Function):
    """Computes `F.rms_norm`, and its gradient with LayerNorm's CPU kernel, because torch has none for RMSNorm.

    Given a mean of 0, LayerNorm's gradient differs from RMSNorm's by one term.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, shape: tuple[int], weight: Tensor, eps: float) -> Tensor:
        scale = (torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / len(weight) + eps).rsqrt()
        ctx.save_for_backward(hidden, weight, scale)
        return (hidden * scale).mul_(weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, None]:
        hidden, weight, scale = ctx.saved_tensors
        gradient = gradient.contiguous()
        d_hidden, d_weight, _ = torch.ops.aten.native_layer_norm_backward(
            gradient, hidden, weight.shape, torch.zeros_like(scale), scale, weight, None, [True, True, False]
        )
        mean_term = gradient @ weight[:, None] * scale / len(weight)  # LayerNorm's kernel subtracted this term
        return d_hidden.add_(mean_term), None, d_weight, None


def make_norm(config: TercetConfig) -> nn.Module:
    if config.norm_type == "rmsnorm":
        return RMSNorm(config.hidden_size, eps=config.norm_eps)
    if config.norm_type == "layernorm":
        return nn.LayerNorm(config.hidden_size, eps=config.norm_eps, bias=config.norm_bias)
    return find_part(config, "norm_type")(config)
