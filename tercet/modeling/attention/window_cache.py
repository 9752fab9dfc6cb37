"""The cache of a windowed layer, which keeps the window and the global tokens and forgets the rest."""

from dataclasses import replace

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...errors import TercetError
from .visibility import Visibility
from .window_attention import rows_at


def make_room(cache: Cache, layer: int, window: int, global_tokens: int) -> None:
    """In an empty cache. A stock layer keeps one key fewer than its window, since the query brings its own."""
    cache.layers.extend(DynamicLayer() for _ in range(len(cache.layers), layer + 1))
    if global_tokens or not cache.layers[layer].is_sliding:
        cache.layers[layer] = DynamicSlidingWindowLayer(sliding_window=window + global_tokens)


def keep_global_tokens(
    stored: DynamicSlidingWindowLayer, key: Tensor, value: Tensor, visibility: Visibility, past: int, count: int
) -> Visibility:
    """Put them in the place of the oldest keys that `stored` has just kept. Returns what `key` stands for."""
    assert visibility.is_global is not None and visibility.window
    if getattr(stored, "record_past", False):
        raise TercetError("Assisted decoding cannot take back tokens from a cache with global_tokens.")
    is_global, recent = visibility.is_global.expand(len(key), -1), visibility.window - 1
    total = is_global.shape[1]
    first = is_global.byte().argmax(1, keepdim=True) + torch.arange(count, device=key.device)

    def places(seen: int, end: int) -> Tensor:
        """Of what is held after `seen` tokens, and of the tokens up to `end`; -1 where a place is unused."""
        if seen <= recent + count:
            return torch.arange(end, device=key.device).expand(len(key), -1)
        latest = torch.arange(seen - recent, end, device=key.device).expand(len(key), -1)
        return torch.cat([first.masked_fill(first >= seen - recent, -1), latest], dim=1)

    given = places(past, total)
    if total > recent + count:
        found = (given[:, None] == first[:, :, None]).byte().argmax(-1)
        stored.keys = torch.cat([rows_at(key, found), stored.keys[:, :, count:]], dim=2)
        stored.values = torch.cat([rows_at(value, found), stored.values[:, :, count:]], dim=2)
    real = given >= 0 if visibility.padding is None else visibility.padding.gather(1, given.clamp(min=0)) & (given >= 0)
    return replace(visibility, padding=real, is_global=is_global.gather(1, given.clamp(min=0)) & real)
