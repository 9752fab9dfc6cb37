"""Describes what attention needs besides its input vectors, above all which keys each query may see."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass
class Visibility:
    """Says which keys a query may see. The queries belong to the last of the keys' tokens, with or without a cache."""

    causal: bool = False
    padding: Tensor | None = None  # (batch, keys), true at real tokens
    window: int | None = None  # if causal, the keys in all, including the query's own; else the keys on each side
    is_global: Tensor | None = None  # (batch or 1, keys), true at tokens that see and are seen beyond the window
    text_numbers: Tensor | None = None  # (batch, keys), for rows of several texts. Each sees only itself. No padding.
    sees_ahead: bool = False  # if set, the caller's own mask, which is added to the scores, replaces the causal one
    masks: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # built once, shared by the layers

    def in_window(self, distance: Tensor) -> Tensor:
        """Return whether the window includes a key that is `distance` positions before the query."""
        assert self.window is not None
        return (distance >= 0) & (distance < self.window) if self.causal else distance.abs() <= self.window

    def mask(self, queries: int, keys: int, device: torch.device) -> Tensor | None:
        """Return a mask that is true where a query sees a key, or None if every query sees every key.

        The mask broadcasts to (batch, heads, queries, keys).
        """
        # A sliding-window cache drops its oldest keys, so `padding` can be longer than the keys.
        real = None if self.padding is None else self.padding[:, None, None, -keys:]
        if self.text_numbers is not None:
            real = self.text_numbers[:, None, -queries:, None] == self.text_numbers[:, None, None, :]
        if self.window is None and (not self.causal or queries == 1):
            return real
        if "dense" not in self.masks or self.masks["dense"].shape[-2:] != (queries, keys):
            distance = torch.arange(keys - queries, keys, device=device)[:, None] - torch.arange(keys, device=device)
            distance = distance.abs() if self.sees_ahead else distance
            mask = distance >= 0 if self.window is None else self.in_window(distance)
            if self.is_global is not None:
                either_global = self.is_global[:, None, None, -keys:] | self.is_global[:, None, -queries:, None]
                mask = mask | (either_global & (distance >= 0) if self.causal else either_global)
            # A padding token sees itself, so that every softmax has at least one key.
            self.masks["dense"] = mask if real is None else (mask & real) | (distance == 0)
        return self.masks["dense"]


def additive_mask(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a mask as numbers to add to the scores. A boolean or integer mask is true where a query sees a key."""
    lowest = torch.finfo(dtype).min
    return mask.to(dtype).clamp(min=lowest) if mask.is_floating_point() else (mask == 0).to(dtype) * lowest


def real_tokens(mask: Tensor | None) -> Tensor | None:
    """Return a mask (batch, keys) that is true at real tokens. In a 4D mask, those are the keys that a query sees."""
    if mask is None or mask.ndim != 4:
        return mask
    return additive_mask(mask, torch.float32).amax((1, 2)) > -1e4  # some programs hide a key with just -10,000


def number_texts(position_ids: Tensor) -> Tensor | None:
    """Number the texts of packed rows, in which the positions restart with each text. Returns None if none restarts."""
    restarts = position_ids.diff(prepend=position_ids[:, :1] - 1) <= 0
    return restarts.cumsum(1) if torch.compiler.is_compiling() or restarts.any() else None


Positions = Tensor | tuple[slice, slice]  # indices into the flattened (batch · length), or slices of (batch, length)


def select_positions(values: Tensor, positions: Positions) -> Tensor:
    return values.flatten(0, 1).index_select(0, positions) if isinstance(positions, Tensor) else values[positions]


@dataclass
class AttentionContext:
    """Holds what the layers of one forward pass share."""

    visibility: Visibility
    rotation: tuple[Tensor, Tensor] | None = None  # cosines and sines of rotary positions
    position_bias: Tensor | None = None  # (batch or 1, heads, queries, keys), added to the scores
    cache: Any = None  # a `transformers.Cache`
    past_length: int = 0  # how many earlier tokens have gone into the cache
    need_weights: bool = False
    output_positions: Positions | None = None  # if set, the block returns only these positions
    of_memory: "AttentionContext | None" = None  # for cross attention
    keywords: dict[str, Any] = field(default_factory=dict)  # the call's other arguments, for a registered function
