"""Manages the cache of a sliding-window layer, which keeps only the window and the global tokens."""

from dataclasses import replace

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...errors import TercetError
from .visibility import AttentionContext, Visibility
from .window_attention import rows_at


def update_window_cache(
    cache: Cache, layer: int, key: Tensor, value: Tensor, context: AttentionContext, global_tokens: int
) -> tuple[Tensor, Tensor, AttentionContext]:
    """Add the new keys and values to the cache. Returns those that it still holds, and the context that fits them."""
    visibility, bias = context.visibility, context.position_bias
    assert visibility.window
    if not context.past_length:
        cache.layers.extend(DynamicLayer() for _ in range(len(cache.layers), layer + 1))
        if global_tokens or not cache.layers[layer].is_sliding:
            cache.layers[layer] = DynamicSlidingWindowLayer(sliding_window=visibility.window + global_tokens)
    total_length = context.past_length + key.shape[2]
    # A static cache also returns its unused slots.
    key, value = (heads[:, :, :total_length] for heads in cache.update(key, value, layer))
    if global_tokens:
        stored = cache.layers[layer]
        visibility, positions = _keep_global_tokens(stored, key, value, visibility, context.past_length, global_tokens)
        bias = None if bias is None else bias[0, :, :, positions].movedim(2, 0)
    elif bias is not None:
        bias = bias[..., -key.shape[2] :]
    return key, value, replace(context, visibility=visibility, position_bias=bias)


def _keep_global_tokens(
    stored: DynamicSlidingWindowLayer, key: Tensor, value: Tensor, visibility: Visibility, past_length: int, count: int
) -> tuple[Visibility, Tensor]:
    """Write the `count` global tokens over the oldest entries of `stored`, so that the cache never drops them.

    `key` holds the global tokens and then the most recent ones. Returns their visibility, and their positions.
    """
    assert visibility.is_global is not None and visibility.window
    if getattr(stored, "record_past", False):
        raise TercetError("Assisted decoding does not work with global_tokens: the cache cannot undo a step.")
    is_global = visibility.is_global.expand(len(key), -1)
    recent = visibility.window - 1  # each query adds its own key
    total_length = is_global.shape[1]
    global_positions = is_global.byte().argmax(1, keepdim=True) + torch.arange(count, device=key.device)

    # Find the position in the text of each entry of `key`. An unused entry gets -1.
    if past_length <= recent + count:
        positions = torch.arange(total_length, device=key.device).expand(len(key), -1)
    else:
        window_start = past_length - recent
        in_window = torch.arange(window_start, total_length, device=key.device).expand(len(key), -1)
        positions = torch.cat([global_positions.masked_fill(global_positions >= window_start, -1), in_window], dim=1)

    if total_length > recent + count:
        global_entries = (positions[:, None] == global_positions[:, :, None]).byte().argmax(-1)
        stored.keys = torch.cat([rows_at(key, global_entries), stored.keys[:, :, count:]], dim=2)
        stored.values = torch.cat([rows_at(value, global_entries), stored.values[:, :, count:]], dim=2)
    real = positions >= 0
    positions = positions.clamp(min=0)
    if visibility.padding is not None:
        real = real & visibility.padding.gather(1, positions)
    return replace(visibility, padding=real, is_global=is_global.gather(1, positions) & real), positions
