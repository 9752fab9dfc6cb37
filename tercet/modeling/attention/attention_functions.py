"""Scaled dot-product attention, softmax(QKᵀ/√d)·V, as pure functions.

Shapes: query (batch, heads, queries, d); key and value (batch, heads, keys, d); output as the query.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .visibility import Visibility
from .window_attention import Band, window_attention


def reference_attention(
    query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The formula as written. Returns the output, and the weights (batch, heads, queries, keys)."""
    scores = torch.einsum("bhqd,bhkd->bhqk", query, key) * query.shape[-1] ** -0.5
    mask = visibility.mask(query.shape[2], key.shape[2], query.device)
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1, dtype=torch.promote_types(scores.dtype, torch.float32)).to(value.dtype)
    return torch.einsum("bhqk,bhkd->bhqd", F.dropout(weights, dropout), value), weights


def fast_attention(query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float = 0.0) -> Tensor:
    """The same output from torch's fused kernels, which never hold the weights."""
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # The CPU kernel's backward pass is slow in bf16.
        with torch.autocast("cpu", enabled=False):
            return fast_attention(query.float(), key.float(), value.float(), visibility, dropout)
    queries, keys = query.shape[2], key.shape[2]
    if visibility.causal and visibility.padding is None and visibility.window is None and queries == keys:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
    # An exported graph serves every length, so it cannot choose by that.
    if visibility.window and not torch.compiler.is_exporting() and queries > 1 and keys > Band.of(visibility).span:
        return window_attention(query, key, value, visibility, dropout)
    mask = visibility.mask(queries, keys, query.device)
    return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)


def weights_of(pattern: Callable[..., Tensor], query: Tensor, key: Tensor, visibility: Visibility) -> Tensor:
    """Any attention's output is its weights times the values. So with the identity as values, it is the weights."""
    keys, width = key.shape[2:]
    identity = torch.eye(keys, keys + -keys % width, dtype=key.dtype, device=key.device)
    parts = [pattern(query, key, columns.expand_as(key), visibility) for columns in identity.split(width, dim=1)]
    return torch.cat(parts, dim=-1)[..., :keys]
