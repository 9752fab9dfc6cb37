"""Fuses all of attention between its projections: QK-norm, rotation, the mask, softmax and dropout."""

import ctypes
from typing import Any

import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from ..modeling.attention.attention_functions import registered_function
from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.attention.visibility import AttentionContext
from ..modeling.layers.norms import RMSNorm
from ..modeling.losses.loss_terms import is_plain
from .library import DTYPES, Dropout, Rows, call, rows_of
from .projection import side_by_side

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


def is_usual_attention(module: MultiHeadAttention, context: AttentionContext) -> bool:
    """Return whether a call is the masked softmax(QKᵀ/√d)·V and nothing more, which is what the kernels compute."""
    extras = module.pattern, context.cache, context.position_bias, context.visibility.text_numbers
    is_default = registered_function(module.config) is sdpa_attention_forward
    return is_default and not context.need_weights and all(extra is None for extra in extras)


def attend(
    module: MultiHeadAttention, query: Tensor, key: Tensor, value: Tensor, context: AttentionContext
) -> tuple[Tensor, None] | None:
    """Compute `MultiHeadAttention.attend` in one pass. The outputs of padding are finite, and mean nothing."""
    has_usual_norms = all(norm is None or is_plain(norm, RMSNorm) for norm in (module.q_norm, module.k_norm))
    has_usual_rotation = context.rotation is None or context.rotation[0].shape[-1] == module.head_dim
    has_usual_shapes = len(query) == len(key) and key.shape == value.shape and has_usual_rotation
    if not (is_usual_attention(module, context) and has_usual_norms and has_usual_shapes):
        return None
    # The first tensor holds [Q, K, V]. In cross attention it holds Q, and the second one [K, V].
    projected = query if module.is_cross else side_by_side(query, key, value)
    projected_memory = side_by_side(key, value) if module.is_cross else None
    if projected.dtype not in DTYPES or key.dtype not in DTYPES:
        return None
    config, visibility = module.config, context.visibility
    batch, queries, keys = *query.shape[:2], key.shape[1]
    heads = query.shape[2] // module.head_dim, key.shape[2] // module.head_dim
    settings = (
        *(batch, queries, keys, *heads, module.head_dim, visibility.causal, visibility.window or 0),
        *(module.scaling, config.norm_eps, Dropout.draw(module.dropout)),
    )
    tables = [None if table is None else table.flatten(1) for table in context.rotation or (None, None)]
    masks = [None if mask is None else mask.contiguous() for mask in (visibility.padding, visibility.is_global)]
    norms = [None if norm is None else norm.weight.float() for norm in (module.q_norm, module.k_norm)]
    return _Attend.apply(projected.contiguous(), projected_memory, *norms, (*tables, *masks), settings), None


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
