"""Manages the cache of a sliding-window layer, which keeps only the window and the global tokens."""

from dataclasses import replace

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...errors import TercetError
from .visibility import Visibility
from .window_attention import rows_at


def use_sliding_cache(cache: Cache, layer: int, window: int, global_tokens: int) -> None:
    """Give one layer of an empty cache room for the window and the global tokens.

    transformers keeps one key fewer than the window, because each query adds its own key.
    """
    cache.layers.extend(DynamicLayer() for _ in range(len(cache.layers), layer + 1))
    if global_tokens or not cache.layers[layer].is_sliding:
        cache.layers[layer] = DynamicSlidingWindowLayer(sliding_window=window + global_tokens)


def keep_global_tokens(
    stored: DynamicSlidingWindowLayer, key: Tensor, value: Tensor, visibility: Visibility, past_length: int, count: int
) -> Visibility:
    """Write the `count` global tokens over the oldest entries of `stored`, so that the cache never drops them.

    Returns the visibility for `key`, which holds the global tokens and then the most recent tokens.
    """
    assert visibility.is_global is not None and visibility.window
    if getattr(stored, "record_past", False):
        raise TercetError("Assisted decoding does not work with global_tokens: the cache cannot undo a step.")
    is_global = visibility.is_global.expand(len(key), -1)
    recent = visibility.window - 1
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
    return replace(visibility, padding=real, is_global=is_global.gather(1, positions) & real, key_positions=positions)
