"""Who may see whom, as a description. Only dense attention expands it into a mask."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass
class Visibility:
    """The queries are taken to be the last of the keys, which holds with a cache and without one."""

    causal: bool = False
    padding: Tensor | None = None  # (batch, keys), true at real tokens
    window: int | None = None  # causal: that many keys, the query's own included; else that many to each side
    is_global: Tensor | None = None  # (batch or 1, keys), true at tokens that see and are seen past the window
    built: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # masks, which the layers share

    def reaches(self, behind: Tensor) -> Tensor:
        """Whether the window takes in a key that lies so many places behind the query."""
        assert self.window is not None
        return (behind >= 0) & (behind < self.window) if self.causal else behind.abs() <= self.window

    def mask(self, queries: int, keys: int, device: torch.device) -> Tensor | None:
        """True where a query sees a key, broadcasting to (batch, heads, queries, keys). None if all see all."""
        # A windowed cache has forgotten its oldest keys, so the padding can be longer than they are.
        real = None if self.padding is None else self.padding[:, None, None, -keys:]
        if self.window is None and (not self.causal or queries == 1):
            return real
        if "dense" not in self.built or self.built["dense"].shape[-2:] != (queries, keys):
            behind = torch.arange(keys - queries, keys, device=device)[:, None] - torch.arange(keys, device=device)
            mask = behind >= 0 if self.window is None else self.reaches(behind)
            if self.is_global is not None:
                either = self.is_global[:, None, None, -keys:] | self.is_global[:, None, -queries:, None]
                mask = mask | (either & (behind >= 0) if self.causal else either)
            # Padding sees itself, so that no softmax is over nothing.
            self.built["dense"] = mask if real is None else (mask & real) | (behind == 0)
        return self.built["dense"]
