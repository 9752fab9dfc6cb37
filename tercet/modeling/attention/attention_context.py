"""What a layer needs to know besides its input vectors."""

from dataclasses import dataclass, field

from torch import Tensor
from transformers import Cache

from .visibility import Visibility

Positions = Tensor | tuple[slice, slice]  # an index into (batch, length)


@dataclass
class Context:
    visibility: Visibility
    rotation: tuple[Tensor, Tensor] | None = None  # cosines and sines of rotary positions
    memory_visibility: Visibility = field(default_factory=Visibility)  # for cross attention
    cache: Cache | None = None
    past: int = 0  # tokens that went into the cache before these
    need_weights: bool = False
    wanted: Positions | None = None  # in the last layer, the only positions whose output is used
