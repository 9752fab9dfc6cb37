"""Creates the decoders' key-value caches, and returns them under the name that transformers expects."""

import warnings
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPast

# The name of the cache in a model's output depends on the version of transformers.
CACHE_FIELD = "cache" if "cache" in {field.name for field in fields(BaseModelOutputWithPast)} else "past_key_values"


def given_cache(cache: Cache | None, past_key_values: Cache | None) -> Cache | None:
    """Return the cache that a caller has passed under either name. The earlier name warns, as in a stock model."""
    if past_key_values is not None and CACHE_FIELD == "cache" and not torch.compiler.is_compiling():
        message = "`past_key_values` is deprecated in this version of transformers. Pass `cache`."
        warnings.warn(message, FutureWarning, stacklevel=1)
    return past_key_values if cache is None else cache


def cache_for(model: PreTrainedModel, given: Cache | None, use_cache: bool | None) -> Cache | None:
    """Return the caller's cache, or else a new one if `use_cache` asks for it. Training never makes a cache."""
    config = model.config
    if given is not None or model.training or not (config.use_cache if use_cache is None else use_cache):
        return given
    cache = DynamicCache(config=config)
    return EncoderDecoderCache(cache, DynamicCache()) if config.is_encoder_decoder else cache


def cache_output(cache: Cache | None) -> dict[str, Any]:
    return {CACHE_FIELD: cache}


class PreallocatedCache(Cache):
    """Writes keys and values in place. transformers' dynamic cache copies all its contents for each new token."""

    def __init__(self, rows: int, max_length: int) -> None:
        super().__init__(layers=[])
        self.rows = rows
        self.max_length = max_length
        self.buffers: dict[int, Tensor] = {}  # by layer: (key and value, rows, heads, capacity, head_dim)
        self.length = 0  # the caller updates the length after all layers have written
        self.writers: Tensor | None = None  # (rows, tokens): the row that computed each entry

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def update(self, key: Tensor, value: Tensor, layer_idx: int, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        rows, heads, new_tokens, head_dim = key.shape
        buffer = self.buffers.get(layer_idx)
        end = self.length + new_tokens
        if buffer is None or buffer.shape[3] < end:  # grow by doubling, because few texts reach `max_length`
            larger = key.new_empty(2, self.rows, heads, min(self.max_length, 2 * end + 64), head_dim)
            if buffer is not None:
                larger[:, :rows, :, : self.length] = buffer[:, :rows, :, : self.length]
            buffer = self.buffers[layer_idx] = larger
        keys, values = buffer[:, :rows, :, :end]
        keys[:, :, self.length :], values[:, :, self.length :] = key, value
        return keys, values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Make row i continue from row `beam_idx[i]`. Beams share most of their past, and only the rest is copied."""
        writers = torch.arange(self.rows, device=beam_idx.device)[:, None].repeat(1, self.length)
        if self.writers is not None:
            writers[: len(self.writers), : self.writers.shape[1]] = self.writers
        self.writers = writers[beam_idx]
        rows, tokens = torch.where(self.writers != writers[: len(beam_idx)])
        if not len(rows):
            return
        _, _, heads, capacity, head_dim = next(iter(self.buffers.values())).shape
        # The places of one token's keys and values among the buffer's vectors, if it were the first of the first row.
        offsets = capacity * torch.arange(2 * self.rows * heads, device=rows.device).view(2, -1)[:, :heads].flatten()
        origins, places = (
            ((heads * capacity * row + tokens)[:, None] + offsets).flatten() for row in (beam_idx[rows], rows)
        )
        for buffer in self.buffers.values():
            vectors = buffer.view(-1, head_dim)
            vectors.index_copy_(0, places, vectors.index_select(0, origins))
