"""The decoders' caches, under both of the names that transformers has given them."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPast

# What the output classes of the installed transformers call it.
CACHE_FIELD = "cache" if "cache" in {field.name for field in fields(BaseModelOutputWithPast)} else "past_key_values"


def cache_for(model: PreTrainedModel, given: Cache | None, use_cache: bool | None) -> Cache | None:
    """The caller's cache, else a new one if it is wanted. Training makes none."""
    config = model.config
    if given is not None or model.training or not (config.use_cache if use_cache is None else use_cache):
        return given
    cache = DynamicCache(config=config)
    return EncoderDecoderCache(cache, DynamicCache()) if config.is_encoder_decoder else cache


def cache_output(cache: Cache | None) -> dict[str, Any]:
    return {CACHE_FIELD: cache}


class PreallocatedCache(Cache):
    """Keys and values are written in place. The stock dynamic cache copies all that it holds for each new token."""

    def __init__(self, rows: int, limit: int) -> None:
        super().__init__(layers=[])
        self.rows, self.limit = rows, limit
        self.buffers: dict[int, Tensor] = {}  # by layer: (key and value, rows, heads, room, head_dim)
        self.length = 0  # the caller moves it on, once all layers have written

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def update(self, key: Tensor, value: Tensor, layer_idx: int, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        rows, heads, new, head_dim = key.shape
        buffer, end = self.buffers.get(layer_idx), self.length + new
        if buffer is None or buffer.shape[3] < end:  # by doubling, since the limit is seldom reached
            larger = key.new_empty(2, self.rows, heads, min(self.limit, 2 * end + 64), head_dim)
            if buffer is not None:
                larger[:, :rows, :, : self.length] = buffer[:, :rows, :, : self.length]
            buffer = self.buffers[layer_idx] = larger
        keys, values = buffer[:, :rows, :, :end]
        keys[:, :, self.length :], values[:, :, self.length :] = key, value
        return keys, values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Row i goes on from row `beam_idx[i]`. Only the rows that change places are copied."""
        (moved,) = torch.where(beam_idx != torch.arange(len(beam_idx), device=beam_idx.device))
        origins = beam_idx[moved]
        for buffer in self.buffers.values() if len(moved) else ():
            filled = buffer[:, :, :, : self.length]
            filled.index_copy_(1, moved, filled.index_select(1, origins))
