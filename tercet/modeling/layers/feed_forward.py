"""Defines the position-wise feed-forward sublayers.

Maps each value of `hidden_act` to its activation function.

MERGED: rewrite this docstring as one idea.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from .dropout import Dropout


class SquaredReLU(nn.Module):
    """Computes max(x, 0)² (So et al. 2021)."""

    def forward(self, hidden: Tensor) -> Tensor:
        return _SquaredReLU.apply(hidden) if self.training else hidden.relu().square()


class _SquaredReLU(torch.autograd.Function):
    """Computes the gradient 2·max(x, 0) directly. Autograd would need four passes over the block's widest tensor."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor) -> Tensor:
        positive = hidden.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient * ctx.saved_tensors[0]).mul_(2)


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "relu2": SquaredReLU,
    "gelu": nn.GELU,
    "gelu_new": partial(nn.GELU, "tanh"),
    "silu": nn.SiLU,
}


class FeedForward(nn.Module):
    """Computes FFN(x) = act(x·W₁ + b₁)·W₂ + b₂."""

    def __init__(self, config: TercetConfig) -> None:
        super().__init__()
        assert config.intermediate_size is not None
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=config.mlp_bias)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=config.mlp_bias)
        self.act = ACTIVATIONS[config.hidden_act]()
        self.dropout = Dropout(config.activation_dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down_proj(self.dropout(self.act(self.up_proj(hidden))))


class GatedFeedForward(FeedForward):
    """Computes FFN(x) = (act(x·W) ⊙ x·V)·W₂ (Shazeer 2020). This is SwiGLU with `silu`, and GEGLU with `gelu`."""

    def __init__(self, config: TercetConfig) -> None:
        super().__init__(config)
        self.gate_proj = nn.Linear(config.hidden_size, self.up_proj.out_features, bias=config.mlp_bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down_proj(self.dropout(self.act(self.gate_proj(hidden)) * self.up_proj(hidden)))


FEED_FORWARDS = {"plain": FeedForward, "gated": GatedFeedForward}
