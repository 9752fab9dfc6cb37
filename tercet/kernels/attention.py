"""Fuses all of attention between its projections: QK-norm, rotation, the mask, softmax and dropout."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.attention.visibility import Visibility
from .library import Dropout, Rows, call, rows_of

_INPUTS = ("query", "key", "value", "query_norm", "key_norm")
_SIZES = ("batch", "queries", "keys", "heads", "key_heads", "head_dim", "causal", "window")


class _Attention(ctypes.Structure):  # as in attention.h
    _fields_ = [
        *((name, Rows) for name in (*_INPUTS, "cos", "sin", "is_real", "is_global")),
        *((name, ctypes.c_int64) for name in _SIZES),
        *(("scale", ctypes.c_double), ("eps", ctypes.c_double), ("dropout", Dropout)),
    ]


class _Gradients(ctypes.Structure):
    _fields_ = [(name, Rows) for name in ("output", *_INPUTS)]


def attend(
    module: MultiHeadAttention,
    projected: Tensor,
    projected_memory: Tensor | None,
    visibility: Visibility,
    rotation: tuple[Tensor, Tensor] | None,
) -> Tensor:
    """Return the heads' outputs, (batch, queries, heads · d). Those of padding tokens are finite, and mean nothing.

    `projected` is [Q, K, V] along the last dimension. In cross attention it is Q, and `projected_memory` is [K, V].
    """
    config = module.config
    batch, queries, _ = projected.shape
    keys = queries if projected_memory is None else projected_memory.shape[1]
    heads = config.num_attention_heads, config.num_key_value_heads or config.num_attention_heads
    settings = (
        *(batch, queries, keys, *heads, module.head_dim, visibility.causal, visibility.window or 0),
        *(module.scale, config.norm_eps, Dropout.draw(module.dropout)),
    )
    tables = [None if table is None else table.flatten(1) for table in rotation or (None, None)]
    masks = [None if mask is None else mask.contiguous() for mask in (visibility.padding, visibility.is_global)]
    norms = [None if norm is None else norm.weight.float() for norm in (module.q_norm, module.k_norm)]
    return _Attend.apply(projected.contiguous(), projected_memory, *norms, (*tables, *masks), settings)


def _split(projected: Tensor, projected_memory: Tensor | None, settings: tuple[Any, ...]) -> tuple[Rows, Rows, Rows]:
    """Describe Q, K and V, or their gradients, where they lie in the joined projections."""
    heads, key_heads, head_dim = settings[3:6]
    source = projected if projected_memory is None else projected_memory
    head_bytes = head_dim * source.element_size()
    query, key, value = rows_of(projected), rows_of(source), rows_of(source)
    key.data += heads * head_bytes if projected_memory is None else 0
    value.data = key.data + key_heads * head_bytes
    return query, key, value


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,
        projected_memory: Tensor | None,
        query_norm: Tensor | None,
        key_norm: Tensor | None,
        constants: tuple[Tensor | None, ...],
        settings: tuple[Any, ...],
    ) -> Tensor:
        ctx.save_for_backward(projected, projected_memory, query_norm, key_norm)
        ctx.constants, ctx.settings = constants, settings
        batch, queries, _, heads, _, head_dim = settings[:6]
        output = projected.new_empty(batch, queries, heads * head_dim)
        others = map(rows_of, (query_norm, key_norm, *constants))
        call(
            "attention_forward", _Attention(*_split(projected, projected_memory, settings), *others, *settings), output
        )
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        projected, projected_memory, *norms = ctx.saved_tensors
        settings = ctx.settings
        batch, _, _, _, key_heads, head_dim = settings[:6]
        d_output = d_output.contiguous()
        d_projected = torch.empty_like(projected)
        d_memory = None if projected_memory is None else torch.empty_like(projected_memory)
        d_norms = [None if norm is None else norm.new_zeros(batch * key_heads, head_dim) for norm in norms]
        others = map(rows_of, (*norms, *ctx.constants))
        call(
            "attention_backward",
            _Attention(*_split(projected, projected_memory, settings), *others, *settings),
            _Gradients(rows_of(d_output), *_split(d_projected, d_memory, settings), *map(rows_of, d_norms)),
        )
        return d_projected, d_memory, *(None if by_task is None else by_task.sum(0) for by_task in d_norms), None, None
