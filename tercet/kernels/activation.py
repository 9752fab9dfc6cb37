"""Fuses a feed-forward layer's activation, its gate and its dropout."""

from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn

from ..modeling.layers.feed_forward import SquaredReLU
from .library import Dropout, call


class Activation(IntEnum):  # as in activation.h
    RELU = 0
    SQUARED_RELU = 1
    GELU = 2
    TANH_GELU = 3
    SILU = 4


KINDS: dict[type, Activation] = {
    nn.ReLU: Activation.RELU,
    SquaredReLU: Activation.SQUARED_RELU,
    nn.GELU: Activation.GELU,
    nn.SiLU: Activation.SILU,
}


def activate(projected: Tensor, module: nn.Module, gated: bool, dropout: float) -> Tensor:
    """Return Dropout(module(projected)). If `gated`, `projected` is [x, up], for Dropout(module(x) ⊙ up)."""
    kind = Activation.TANH_GELU if getattr(module, "approximate", "") == "tanh" else KINDS[type(module)]
    return _Activate.apply(projected, kind, gated, Dropout.draw(dropout))


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, kind: Activation, gated: bool, dropout: Dropout) -> Tensor:
        projected = projected.contiguous()
        width = projected.shape[-1] // 2 if gated else projected.shape[-1]
        output = projected.new_empty(*projected.shape[:-1], width)
        settings = output.numel() // width, width, kind, gated
        call("activation_forward", projected, output, *settings, dropout)
        # The next layer keeps the output anyway. Where the slope follows from it, the input can be freed.
        from_output = kind in (Activation.RELU, Activation.SQUARED_RELU) and not gated and not dropout.probability
        ctx.save_for_backward(output if from_output else projected)
        ctx.settings = *settings, from_output, dropout
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None, None]:
        (saved,) = ctx.saved_tensors
        d_projected = torch.empty_like(saved)
        call("activation_backward", d_output.contiguous(), saved, d_projected, *ctx.settings)
        return d_projected, None, None, None
