"""Fuses a feed-forward layer's activation, its gate and its dropout."""

from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn

from ..modeling.layers import dropout as plain_dropout
from ..modeling.layers.feed_forward import FeedForward, SquaredReLU
from ..modeling.losses.loss_terms import is_plain
from .library import DTYPES, Dropout, call
from .projection import side_by_side


class Activation(IntEnum):  # as in activation.h
    RELU = 0
    SQUARED_RELU = 1
    GELU = 2
    TANH_GELU = 3
    SILU = 4


_KINDS: dict[type, Activation] = {
    nn.ReLU: Activation.RELU,
    SquaredReLU: Activation.SQUARED_RELU,
    nn.GELU: Activation.GELU,
    nn.SiLU: Activation.SILU,
}


def activate(mlp: FeedForward, inner: Tensor, factor: Tensor | None = None) -> Tensor | None:
    """Compute `FeedForward.activate` in one pass."""
    projected = inner if factor is None else side_by_side(inner, factor)
    if not (projected.dtype in DTYPES and is_plain(mlp.act, *_KINDS) and is_plain(mlp.dropout, plain_dropout.Dropout)):
        return None
    kind = Activation.TANH_GELU if getattr(mlp.act, "approximate", "") == "tanh" else _KINDS[type(mlp.act)]
    return _Activate.apply(projected, kind, factor is not None, Dropout.draw(mlp.dropout.p))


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
