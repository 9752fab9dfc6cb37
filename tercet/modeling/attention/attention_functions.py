"""Computes scaled dot-product attention, softmax(QKᵀ/√d)·V, with the function that `attn_implementation` names.

The query and the output are (batch, heads, queries, d). The key and the value are (batch, heads, keys, d).
A `bias` (batch or 1, heads, queries, keys) is added to the scores before the softmax.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS, eager_mask
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from ...errors import TercetError
from .visibility import AttentionContext, Visibility, additive_mask


def registered_function(config: Any) -> Callable[..., Any] | None:
    """Return the function of transformers' `AttentionInterface` that a config names, or None for "eager"."""
    return ALL_ATTENTION_FUNCTIONS.get_interface(config._attn_implementation or "sdpa", None)


def chosen_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, context: AttentionContext, dropout: float
) -> tuple[Tensor, Tensor | None]:
    """Attend with the function that the module's config names. Returns the output and, if needed, the weights."""
    function = registered_function(module.config)
    visibility, bias = context.visibility, context.position_bias
    if function is sdpa_attention_forward and not context.need_weights:  # the default
        return fast_attention(query, key, value, visibility, dropout, bias), None
    if function is None or function is sdpa_attention_forward:
        return reference_attention(query, key, value, visibility, dropout, bias)
    run = partial(_call_registered, partial(function, **context.keywords), module, bias=bias)
    output = run(query, key, value, visibility, dropout)
    return output, weights_of(run, query, key, visibility) if context.need_weights else None


def reference_attention(
    query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float = 0.0, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Compute the formula as written. Returns the output, and the weights (batch, heads, queries, keys)."""
    scores = torch.einsum("bhqd,bhkd->bhqk", query, key) * query.shape[-1] ** -0.5
    if bias is not None:
        scores = scores + bias
    mask = visibility.mask(query.shape[2], key.shape[2], query.device)
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1, dtype=torch.promote_types(scores.dtype, torch.float32)).to(value.dtype)
    return torch.einsum("bhqk,bhkd->bhqd", F.dropout(weights, dropout), value), weights


def fast_attention(
    query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float = 0.0, bias: Tensor | None = None
) -> Tensor:
    """Compute the output of `reference_attention` with torch's fused kernels, which never store the weights."""
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # The CPU kernel's backward pass is slow in bf16.
        with torch.autocast("cpu", enabled=False):
            return fast_attention(query.float(), key.float(), value.float(), visibility, dropout, bias)
    queries, keys = query.shape[2], key.shape[2]
    if bias is not None:
        bias = bias.to(query.dtype)
        if (mask := visibility.mask(queries, keys, query.device)) is not None:
            bias = torch.where(mask, bias, torch.finfo(bias.dtype).min)
        return F.scaled_dot_product_attention(query, key, value, bias, dropout_p=dropout)
    is_one_text = visibility.padding is None and visibility.text_numbers is None
    if visibility.causal and is_one_text and visibility.window is None and queries == keys:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
    # An exported graph must work for every length, so an export cannot choose the kernel by length.
    if visibility.window and not torch.compiler.is_exporting() and queries > 1:
        from .window_attention import Band, window_attention

        if keys > Band.of(visibility).span and (visibility.text_numbers is None or visibility.is_global is None):
            return window_attention(query, key, value, visibility, dropout)
    mask = visibility.mask(queries, keys, query.device)
    return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)


def _call_registered(
    function: Callable[..., Any],
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visibility: Visibility,
    dropout: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """Call a user's function as transformers does. If no mask function has its name, it gets a mask to add."""
    batch, _, queries, width = query.shape
    keys = key.shape[2]
    visible = visibility.mask(queries, keys, query.device)
    visible = (query.new_ones((), dtype=torch.bool) if visible is None else visible).expand(batch, 1, queries, keys)
    mask = ALL_MASK_ATTENTION_FUNCTIONS.get(module.config._attn_implementation, eager_mask)(
        batch_size=batch,
        q_length=queries,
        kv_length=keys,
        mask_function=lambda row, head, query_index, key_index: visible[row, 0, query_index, key_index],
        attention_mask=None if visibility.padding is None else visibility.padding[:, -keys:],
        allow_is_causal_skip=False,
        dtype=query.dtype,
        device=query.device,
        config=module.config,
    )
    needs_pairs = visibility.window or visibility.text_numbers is not None
    if (needs_pairs and len(getattr(mask, "shape", ())) != 4) or (bias is not None and getattr(mask, "ndim", 0) != 4):
        raise TercetError(
            f"The mask function {module.config._attn_implementation!r} makes no 4D mask, so it cannot express a "
            "window, packed texts or a bias. Register transformers' sdpa_mask or eager_mask under that name."
        )
    if bias is not None:
        mask = additive_mask(additive_mask(mask, query.dtype) + bias, query.dtype)
    output, _ = function(module, query, key, value, mask, dropout=dropout, scaling=width**-0.5)
    return output.transpose(1, 2)


def weights_of(pattern: Callable[..., Tensor], query: Tensor, key: Tensor, visibility: Visibility) -> Tensor:
    """Recover the weights (batch, heads, queries, keys) of any attention pattern.

    The output of attention is the weights times the values. With the identity matrix as values, it is the weights.
    """
    keys, width = key.shape[2:]
    identity = torch.eye(keys, keys + -keys % width, dtype=key.dtype, device=key.device)
    outputs = [pattern(query, key, columns.expand_as(key), visibility) for columns in identity.split(width, dim=1)]
    return torch.cat(outputs, dim=-1)[..., :keys]
