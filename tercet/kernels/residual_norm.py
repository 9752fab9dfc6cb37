"""Fuses a sublayer's dropout, its residual connection and the norm that follows."""

from typing import Any

import torch
from torch import Tensor, nn

from ..modeling.backbone.block import Block
from ..modeling.layers import dropout as plain_dropout
from ..modeling.layers.norms import RMSNorm
from ..modeling.losses.loss_terms import is_plain
from .library import DTYPES, Dropout, call


def add_and_norm(
    block: Block, hidden: Tensor, update: Tensor | None, norm: nn.Module | None
) -> tuple[Tensor, Tensor] | None:
    """Compute `Block.add_and_norm` in one pass. Under autocast, a pre-norm's output has the type of the products."""
    if norm is not None and is_plain(norm, nn.Identity):
        norm = None
    is_known = norm is None or (is_plain(norm, nn.LayerNorm, RMSNorm) and _has_gain(norm, hidden))
    dtype = torch.get_autocast_dtype("cpu") if block.pre_norm and torch.is_autocast_enabled("cpu") else torch.float32
    has_known_types = hidden.dtype == torch.float32 and dtype in DTYPES
    if not (is_known and has_known_types and is_plain(block.dropout, plain_dropout.Dropout)):
        return None
    total, normed = residual_norm(hidden, update, block.dropout.p, norm, dtype)
    return total if block.pre_norm else normed, normed


def _has_gain(norm: Any, hidden: Tensor) -> bool:
    return norm.weight is not None and norm.weight.shape == hidden.shape[-1:]


def residual_norm(
    hidden: Tensor, update: Tensor | None, dropout: float, norm: nn.Module | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Return sum = hidden + Dropout(update), in fp32, and Norm(sum) as `dtype`. Without a norm, both are the sum."""
    if norm is None and update is None:
        return hidden, hidden
    if update is not None and (update.shape != hidden.shape or update.dtype not in DTYPES):
        update = update.float().expand_as(hidden)  # a user's part may return anything that can be added
    mask = Dropout.draw(0.0 if update is None else dropout)
    if norm is None:
        total, _ = _ResidualNorm.apply(hidden, update, None, None, False, 0.0, mask, dtype)
        return total, total
    assert isinstance(norm, nn.LayerNorm | nn.RMSNorm)
    bias = getattr(norm, "bias", None)
    weights = norm.weight.float(), None if bias is None else bias.float()
    return _ResidualNorm.apply(
        hidden, update, *weights, isinstance(norm, nn.LayerNorm), float(norm.eps or 0), mask, dtype
    )


class _ResidualNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        update: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        centered: bool,
        eps: float,
        dropout: Dropout,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor | None]:
        hidden = hidden.contiguous()
        update = None if update is None else update.contiguous()
        width = hidden.shape[-1]
        rows = hidden.numel() // width
        total = hidden if update is None else torch.empty_like(hidden)
        normed = moments = None
        if weight is not None:
            normed, moments = torch.empty_like(hidden, dtype=dtype), hidden.new_empty(rows, 2)
            ctx.save_for_backward(total, weight, moments)
        tensors = hidden, update, weight, bias, total, normed, moments
        call("residual_norm_forward", *tensors, rows, width, centered, eps, dropout)
        ctx.settings = rows, width, centered, dropout
        ctx.update_dtype = None if update is None else update.dtype
        ctx.set_materialize_grads(False)
        return total, normed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_total: Tensor | None, d_normed: Tensor | None) -> tuple[Tensor | None, ...]:
        _, width, _, dropout = ctx.settings
        threads = torch.get_num_threads()
        d_hidden = d_total = None if d_total is None else d_total.contiguous()
        total = weight = moments = d_weight = d_bias = d_update = None
        if d_normed is not None:
            total, weight, moments = ctx.saved_tensors
            d_normed, d_hidden = d_normed.contiguous(), torch.empty_like(total)
            d_weight = total.new_zeros(threads, width)
            d_bias = total.new_zeros(threads, width) if ctx.needs_input_grad[3] else None
        assert d_hidden is not None
        if dropout.probability or ctx.update_dtype == torch.bfloat16:  # else the update's gradient is that of `hidden`
            d_update = torch.empty_like(d_hidden, dtype=ctx.update_dtype)
        gradients = d_hidden, d_update, d_weight, d_bias
        call("residual_norm_backward", d_total, d_normed, total, weight, moments, *gradients, *ctx.settings, threads)
        if d_update is None and ctx.update_dtype is not None:
            d_update = d_hidden
        sums = (None if by_thread is None else by_thread.sum(0) for by_thread in (d_weight, d_bias))
        return d_hidden, d_update, *sums, None, None, None, None
