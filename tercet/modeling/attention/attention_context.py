"""Bundles what a block needs to know besides its input vectors."""

from dataclasses import dataclass, field

from torch import Tensor
from transformers import Cache

from .visibility import Visibility

Positions = Tensor | tuple[slice, slice]  # indices into the flattened (batch · length), or slices of (batch, length)


def select_positions(values: Tensor, positions: Positions) -> Tensor:
    return values.flatten(0, 1).index_select(0, positions) if isinstance(positions, Tensor) else values[positions]


@dataclass
class AttentionContext:
    visibility: Visibility
    rotation: tuple[Tensor, Tensor] | None = None  # cosines and sines of rotary positions
    memory_visibility: Visibility = field(default_factory=Visibility)  # for cross attention
    cache: Cache | None = None
    past_length: int = 0  # how many earlier tokens have gone into the cache
    need_weights: bool = False
    output_positions: Positions | None = None  # if set, the block returns only these positions
    position_bias: Tensor | None = None  # (1, heads, queries, all tokens so far), added to self-attention's scores
