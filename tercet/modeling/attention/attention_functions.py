"""Computes scaled dot-product attention, softmax(QKᵀ/√d)·V, in pure functions.

The query and the output are (batch, heads, queries, d). The key and the value are (batch, heads, keys, d).
A `bias` (batch or 1, heads, queries, keys) is added to the scores before the softmax.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .visibility import Visibility
from .window_attention import Band, window_attention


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
    if visibility.causal and visibility.padding is None and visibility.window is None and queries == keys:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
    # An exported graph must work for every length, so an export cannot choose the kernel by length.
    if visibility.window and not torch.compiler.is_exporting() and queries > 1 and keys > Band.of(visibility).span:
        return window_attention(query, key, value, visibility, dropout)
    mask = visibility.mask(queries, keys, query.device)
    return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)


def weights_of(pattern: Callable[..., Tensor], query: Tensor, key: Tensor, visibility: Visibility) -> Tensor:
    """Recover the weights (batch, heads, queries, keys) of any attention pattern.

    The output of attention is the weights times the values. With the identity matrix as values, it is the weights.
    """
    keys, width = key.shape[2:]
    identity = torch.eye(keys, keys + -keys % width, dtype=key.dtype, device=key.device)
    outputs = [pattern(query, key, columns.expand_as(key), visibility) for columns in identity.split(width, dim=1)]
    return torch.cat(outputs, dim=-1)[..., :keys]
