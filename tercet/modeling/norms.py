"""LayerNorm and RMSNorm."""

import torch
from torch import Tensor, nn

from ..configuration.base_config import TercetConfig


class RMSNorm(nn.RMSNorm):
    """x / √(mean(x²) + ε) · weight, of Zhang and Sennrich (2019)."""

    def forward(self, hidden: Tensor) -> Tensor:
        # Under autocast the input can be narrower than the weight, which the fused kernel does not take.
        return super().forward(hidden.to(torch.promote_types(hidden.dtype, self.weight.dtype)))


def make_norm(config: TercetConfig) -> nn.Module:
    if config.norm_type == "rmsnorm":
        return RMSNorm(config.hidden_size, eps=config.norm_eps)
    return nn.LayerNorm(config.hidden_size, eps=config.norm_eps, bias=config.norm_bias)
