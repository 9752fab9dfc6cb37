"""Encodes positions as T5 does (Raffel et al. 2020): each head adds a learned number to a score, by its distance."""

import math

import torch
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig


class RelativeBias(nn.Embedding):
    """Holds one number for each head and each bucket of distances. All layers of a stack share the table."""

    def __init__(self, config: TercetConfig, causal: bool) -> None:
        super().__init__(config.relative_attention_num_buckets, config.num_attention_heads)
        self.causal = causal
        self.max_distance = config.relative_attention_max_distance

    def forward(self, distance: Tensor) -> Tensor:
        """Return the bias (heads, …) of keys that are `distance` positions before their queries."""
        if self.causal:
            buckets = distance_buckets(distance.clamp(min=0), self.num_embeddings, self.max_distance)
        else:  # the keys after the query have the second half of the table
            half = self.num_embeddings // 2
            buckets = distance_buckets(distance.abs(), half, self.max_distance) + half * (distance < 0)
        return super().forward(buckets).movedim(-1, 0)


def distance_buckets(distance: Tensor, count: int, max_distance: int) -> Tensor:
    """Sort distances into `count` buckets.

    Half of the buckets hold one distance each. The others widen logarithmically, and the last has no upper limit.
    """
    exact = count // 2
    share = (distance.clamp(min=exact).float() / exact).log() / math.log(max_distance / exact)
    far = exact + (share * (count - exact)).long()
    return torch.where(distance < exact, distance, far.clamp(max=count - 1))
