"""Defines the position-wise feed-forward sublayer, and its activation functions."""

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
    """Computes act(x·W₁)·W₂ or, if gated, (act(x·W) ⊙ x·V)·W₂ (Shazeer 2020). Gated with `silu`, this is SwiGLU.

    In training, a kernel may replace `project` or `activate`, if it computes the same.
    """

    def __init__(self, config: TercetConfig) -> None:
        super().__init__()
        assert config.intermediate_size is not None
        widths = config.hidden_size, config.intermediate_size
        self.up_proj = nn.Linear(*widths, bias=config.mlp_bias)
        self.down_proj = nn.Linear(*widths[::-1], bias=config.mlp_bias)
        self.gate_proj = nn.Linear(*widths, bias=config.mlp_bias) if config.feed_forward == "gated" else None
        self.act = ACTIVATIONS[config.hidden_act]()
        self.dropout = Dropout(config.activation_dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        if self.gate_proj is None:
            inner = self.activate(self.up_proj(hidden))
        else:
            gate, up = self.project(hidden, self.gate_proj, self.up_proj)
            inner = self.activate(gate, up)
        return self.down_proj(inner)

    def project(self, hidden: Tensor, *layers: nn.Module) -> list[Tensor]:
        """Apply several linear layers to the same vectors."""
        return [layer(hidden) for layer in layers]

    def activate(self, inner: Tensor, factor: Tensor | None = None) -> Tensor:
        """Apply the activation, multiply by `factor` in a gated layer, and apply dropout."""
        inner = self.act(inner)
        return self.dropout(inner if factor is None else inner * factor)
