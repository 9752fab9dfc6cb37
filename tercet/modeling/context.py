"""What a layer needs to know besides its input vectors."""

from dataclasses import dataclass

from torch import Tensor
from transformers import Cache

from .visibility import Visibility


@dataclass
class Context:
    visibility: Visibility
    rotation: tuple[Tensor, Tensor] | None = None  # cosines and sines of rotary positions
    memory_visibility: Visibility | None = None  # for cross attention
    cache: Cache | None = None
    past: int = 0  # tokens that went into the cache before these
    need_weights: bool = False
