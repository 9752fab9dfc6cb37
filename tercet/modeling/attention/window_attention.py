"""Computes sliding-window attention with global tokens (Beltagy et al. 2020) in time and memory linear in the length.

The queries are cut into chunks. Each chunk attends to a span of nearby keys, and to the global keys.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .visibility import Visibility

# Smaller chunks compute fewer masked scores, but copy the keys more often.
_MIN_CHUNK, _MAX_CHUNK = 32, 128


@dataclass
class Band:
    """Describes the diagonal band of the score matrix that is computed."""

    size: int  # tokens in a chunk
    before: int  # chunks of keys before the queries' own chunk
    after: int  # chunks of keys after the queries' own chunk

    @classmethod
    def of(cls, visibility: Visibility) -> "Band":
        window = visibility.window or 0
        reach = window - 1 if visibility.causal else window
        chunks = 1 if reach <= _MAX_CHUNK else 2
        return cls(max(_MIN_CHUNK, math.ceil(reach / chunks)), chunks, 0 if visibility.causal else chunks)

    @property
    def span(self) -> int:
        return (self.before + 1 + self.after) * self.size

    def margins(self, queries: int, keys: int) -> tuple[int, int]:
        """Return the left and right padding of the keys that makes the span of query chunk i start at key chunk i."""
        return self.before * self.size - (keys - queries), -queries % self.size + self.after * self.size


def window_attention(query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float) -> Tensor:
    """Compute attention within a sliding window. The shapes are the same as for `reference_attention`."""
    band = Band.of(visibility)
    batch, _, queries, _ = query.shape
    keys = key.shape[2]
    num_chunks = math.ceil(queries / band.size)
    margins = band.margins(queries, keys)
    if (shape := (batch, queries, keys, query.dtype)) not in visibility.masks:  # all layers share the mask
        visibility.masks[shape] = _build_mask(band, visibility, query, keys)
    mask, global_positions = visibility.masks[shape]

    def chunks(heads: Tensor, left: int, right: int) -> Tensor:
        """Pad `heads` on both sides, and cut it into (batch, chunks, size, heads, d)."""
        return F.pad(heads.transpose(1, 2), (0, 0, 0, 0, left, right)).unflatten(1, (-1, band.size))

    def spans(heads: Tensor) -> Tensor:
        """Collect what each query chunk sees, as (batch · chunks, heads, span + global tokens, d)."""
        cut = chunks(heads, *margins)
        pieces = [cut[:, start : start + num_chunks] for start in range(band.span // band.size)]
        if global_positions is not None:
            pieces.append(rows_at(heads, global_positions).transpose(1, 2)[:, None].expand(-1, num_chunks, -1, -1, -1))
        return torch.cat(pieces, dim=2).flatten(0, 1).transpose(1, 2)

    query_chunks = chunks(query, 0, -queries % band.size).flatten(0, 1).transpose(1, 2)
    output = F.scaled_dot_product_attention(query_chunks, spans(key), spans(value), mask, dropout)
    output = output.transpose(1, 2).reshape(batch, num_chunks * band.size, -1, value.shape[-1])
    output = output[:, :queries].transpose(1, 2)
    # In a decoder the global tokens come first, so they can see only each other.
    if global_positions is None or visibility.causal:
        return output
    return _attend_from_global_tokens(output, query, key, value, visibility, global_positions, dropout)


def rows_at(heads: Tensor, positions: Tensor) -> Tensor:
    """Select `positions` (batch, count) from `heads` (batch, heads, length, d). Returns (batch, heads, count, d)."""
    return heads.gather(2, _expand_index(positions, heads))


def _expand_index(positions: Tensor, heads: Tensor) -> Tensor:
    return positions[:, None, :, None].expand(len(heads), heads.shape[1], -1, heads.shape[3])


def _build_mask(band: Band, visibility: Visibility, query: Tensor, keys: int) -> tuple[Tensor, Tensor | None]:
    """Return the additive mask (batch · chunks, 1, size, span + global tokens) and the global tokens' positions."""
    batch, _, queries, _ = query.shape
    device = query.device
    all_true = torch.ones(batch, keys, dtype=torch.bool, device=device)
    real = all_true if visibility.padding is None else visibility.padding[:, -keys:]
    is_global = ~all_true if visibility.is_global is None else visibility.is_global[:, -keys:] & real

    def in_spans(flags: Tensor) -> Tensor:
        return F.pad(flags, band.margins(queries, keys)).unfold(1, band.span, band.size)[:, :, None]

    offsets = torch.arange(band.size, device=device)[:, None]
    distance = band.before * band.size + offsets - torch.arange(band.span, device=device)
    # A global key is masked inside the span, or it would count twice. Padding sees itself, as in the dense mask.
    visible = ((visibility.in_window(distance) & in_spans(real)) | (distance == 0)) & ~in_spans(is_global)
    if (numbers := visibility.text_numbers) is not None:
        query_numbers = F.pad(numbers, (0, -queries % band.size)).unflatten(1, (-1, band.size, 1))
        visible = visible & (in_spans(numbers) == query_numbers)
    global_positions = None
    max_globals = 0 if visibility.is_global is None else int(is_global.sum(1).max())
    if max_globals:
        global_positions = is_global.byte().argsort(dim=1, descending=True, stable=True)[:, :max_globals]
        chunk_starts = band.size * torch.arange(visible.shape[1], device=device)[:, None, None]
        query_positions = keys - queries + chunk_starts + offsets
        is_reachable = (global_positions[:, None, None] <= query_positions) | (not visibility.causal)
        visible = torch.cat([visible, is_reachable & is_global.gather(1, global_positions)[:, None, None]], dim=-1)
    mask = query.new_zeros(visible.shape).masked_fill_(~visible, torch.finfo(query.dtype).min)
    return mask.flatten(0, 1)[:, None], global_positions


def _attend_from_global_tokens(
    output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visibility: Visibility,
    global_positions: Tensor,
    dropout: float,
) -> Tensor:
    """Replace the output at each global token with its attention over all keys.

    A row can have fewer global tokens than `global_positions` has columns. The extra positions keep their output.
    """
    assert visibility.is_global is not None
    real = None if visibility.padding is None else visibility.padding[:, None, None]
    global_output = F.scaled_dot_product_attention(rows_at(query, global_positions), key, value, real, dropout)
    is_global = visibility.is_global.expand(len(global_positions), -1).gather(1, global_positions)[:, None, :, None]
    replacement = torch.where(is_global, global_output, rows_at(output, global_positions))
    return output.scatter(2, _expand_index(global_positions, output), replacement)
