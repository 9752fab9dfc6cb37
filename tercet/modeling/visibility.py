"""Who may see whom, as a description. Only dense attention expands it into a mask."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class Visibility:
    """The queries are taken to be the last of the keys, which holds with a cache and without one."""

    causal: bool = False
    padding: Tensor | None = None  # (batch, keys), true at real tokens
    window: int | None = None  # causal: that many keys, the query's own included; else that many to each side
    _mask: Tensor | None = field(default=None, init=False, repr=False)

    def mask(self, queries: int, keys: int, device: torch.device) -> Tensor | None:
        """True where a query sees a key, broadcasting to (batch, heads, queries, keys). None if all see all."""
        # A windowed cache has forgotten its oldest keys, so the padding can be longer than they are.
        real = None if self.padding is None else self.padding[:, None, None, -keys:]
        if self.window is None and (not self.causal or queries == 1):
            return real
        if self._mask is None or self._mask.shape[-2:] != (queries, keys):  # built once, for all layers
            behind = torch.arange(keys - queries, keys, device=device)[:, None] - torch.arange(keys, device=device)
            reach = keys if self.window is None else self.window
            mask = (behind >= 0) & (behind < reach) if self.causal else behind.abs() <= reach
            # Padding sees itself, so that no softmax is over nothing.
            self._mask = mask if real is None else (mask & real) | (behind == 0)
        return self._mask
