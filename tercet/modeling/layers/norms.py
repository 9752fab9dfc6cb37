"""LayerNorm and RMSNorm."""

from typing import Any

import torch
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig


class RMSNorm(nn.RMSNorm):
    """x / √(mean(x²) + ε) · weight, of Zhang and Sennrich (2019)."""

    def forward(self, hidden: Tensor) -> Tensor:
        # Under autocast the input can be narrower than the weight, which the kernels do not take.
        hidden = hidden.to(torch.promote_types(hidden.dtype, self.weight.dtype))
        if self.training and hidden.is_cpu and self.weight.dtype == torch.float32 and not torch.compiler.is_compiling():
            return _CpuRMSNorm.apply(hidden, self.weight, self.eps)
        return super().forward(hidden)


class _CpuRMSNorm(torch.autograd.Function):
    """torch has no CPU kernel for RMSNorm's gradient, but LayerNorm's, told that the mean is 0, is one term away."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, eps: float) -> Tensor:
        scale = (torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / len(weight) + eps).rsqrt()
        ctx.save_for_backward(hidden, weight, scale)
        return (hidden * scale).mul_(weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        hidden, weight, scale = ctx.saved_tensors
        gradient = gradient.contiguous()
        d_hidden, d_weight, _ = torch.ops.aten.native_layer_norm_backward(
            gradient, hidden, weight.shape, torch.zeros_like(scale), scale, weight, None, [True, True, False]
        )
        through_the_mean = gradient @ weight[:, None] * scale / len(weight)  # which LayerNorm subtracted
        return d_hidden.add_(through_the_mean), d_weight, None


def make_norm(config: TercetConfig) -> nn.Module:
    if config.norm_type == "rmsnorm":
        return RMSNorm(config.hidden_size, eps=config.norm_eps)
    return nn.LayerNorm(config.hidden_size, eps=config.norm_eps, bias=config.norm_bias)
