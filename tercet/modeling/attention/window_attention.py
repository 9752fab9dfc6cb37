"""Sliding-window attention with global tokens (Beltagy et al. 2020), in time and memory that are linear in the length.

The queries are cut into blocks. Each block attends to a span of its neighbours' keys, and to the global keys.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .visibility import Visibility

_SMALLEST_BLOCK, _LARGEST_BLOCK = 32, 128  # smaller ones waste less, but copy the keys more often


@dataclass
class Band:
    size: int  # of a block
    before: int  # blocks of keys on each side of the queries' own
    after: int

    @classmethod
    def of(cls, visibility: Visibility) -> "Band":
        reach = (visibility.window or 0) - visibility.causal
        blocks = 1 if reach <= _LARGEST_BLOCK else 2
        return cls(max(_SMALLEST_BLOCK, -(-reach // blocks)), blocks, 0 if visibility.causal else blocks)

    @property
    def span(self) -> int:
        return (self.before + 1 + self.after) * self.size

    def margins(self, queries: int, keys: int) -> tuple[int, int]:
        """What the keys are padded by, so that the span of block i starts at block i of the result."""
        return self.before * self.size - (keys - queries), -queries % self.size + self.after * self.size


def window_attention(query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, dropout: float) -> Tensor:
    """The shapes are those of `reference_attention`."""
    band, (batch, _, queries, _), keys = Band.of(visibility), query.shape, key.shape[2]
    count, margins = -(-queries // band.size), band.margins(queries, keys)
    if (shape := (batch, queries, keys, query.dtype)) not in visibility.built:  # once, for all layers
        visibility.built[shape] = _mask(band, visibility, query, keys)
    mask, places = visibility.built[shape]

    def blocks(heads: Tensor, left: int, right: int) -> Tensor:
        """→ (batch, blocks, size, heads, d)"""
        return F.pad(heads.transpose(1, 2), (0, 0, 0, 0, left, right)).unflatten(1, (-1, band.size))

    def spans(heads: Tensor) -> Tensor:
        """→ (batch · count, heads, span + global tokens, d)"""
        cut = blocks(heads, *margins)
        parts = [cut[:, start : start + count] for start in range(band.span // band.size)]
        if places is not None:
            parts.append(rows_at(heads, places).transpose(1, 2)[:, None].expand(-1, count, -1, -1, -1))
        return torch.cat(parts, dim=2).flatten(0, 1).transpose(1, 2)

    grouped = blocks(query, 0, -queries % band.size).flatten(0, 1).transpose(1, 2)
    output = F.scaled_dot_product_attention(grouped, spans(key), spans(value), mask, dropout)
    output = output.transpose(1, 2).reshape(batch, count * band.size, -1, value.shape[-1])[:, :queries].transpose(1, 2)
    if places is None or visibility.causal:  # a decoder's global tokens are its first, and see only each other
        return output
    return _with_global_queries(output, query, key, value, visibility, places, dropout)


def rows_at(heads: Tensor, places: Tensor) -> Tensor:
    """(batch, heads, length, d) at the places (batch, count) → (batch, heads, count, d)"""
    return heads.gather(2, _spread(places, heads))


def _spread(places: Tensor, heads: Tensor) -> Tensor:
    return places[:, None, :, None].expand(len(heads), heads.shape[1], -1, heads.shape[3])


def _mask(band: Band, visibility: Visibility, query: Tensor, keys: int) -> tuple[Tensor, Tensor | None]:
    """To add to the scores, (batch · count, 1, size, span + global tokens); and the places of the global tokens."""
    (batch, _, queries, _), device = query.shape, query.device
    everything = torch.ones(batch, keys, dtype=torch.bool, device=device)
    real = everything if visibility.padding is None else visibility.padding[:, -keys:]
    is_global = ~everything if visibility.is_global is None else visibility.is_global[:, -keys:] & real

    def in_spans(flags: Tensor) -> Tensor:
        return F.pad(flags, band.margins(queries, keys)).unfold(1, band.span, band.size)[:, :, None]

    own = torch.arange(band.size, device=device)[:, None]
    behind = band.before * band.size + own - torch.arange(band.span, device=device)
    # A global key counts once, among the global ones. Padding sees itself, as under the dense mask.
    seen = ((visibility.reaches(behind) & in_spans(real)) | (behind == 0)) & ~in_spans(is_global)
    places = None
    if most := 0 if visibility.is_global is None else int(is_global.sum(1).max()):
        places = is_global.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
        query_places = keys - queries + band.size * torch.arange(seen.shape[1], device=device)[:, None, None] + own
        earlier = (places[:, None, None] <= query_places) | (not visibility.causal)
        seen = torch.cat([seen, earlier & is_global.gather(1, places)[:, None, None]], dim=-1)
    mask = query.new_zeros(seen.shape).masked_fill_(~seen, torch.finfo(query.dtype).min)
    return mask.flatten(0, 1)[:, None], places


def _with_global_queries(
    output: Tensor, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, places: Tensor, dropout: float
) -> Tensor:
    """They see all keys. Where a row has fewer of them than another, its spare places keep their output."""
    assert visibility.is_global is not None
    real = None if visibility.padding is None else visibility.padding[:, None, None]
    wide = F.scaled_dot_product_attention(rows_at(query, places), key, value, real, dropout)
    is_global = visibility.is_global.expand(len(places), -1).gather(1, places)[:, None, :, None]
    return output.scatter(2, _spread(places, output), torch.where(is_global, wide, rows_at(output, places)))
