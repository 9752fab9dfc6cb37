"""Starts each head of rotary attention with a preference for one neighbour.

A masked model learns little beyond the tokens' frequencies until its heads have found the adjacent tokens, and from
uniform attention that takes long. A bias that is the same at every position scores by distance alone: if the query's
bias is the key's, turned by δ positions, then key j scores Σ cos(θ·(j - i - δ)) over the rates θ, which peaks at i + δ.
"""

import torch
from torch import Tensor

from ...configuration.base_config import TercetConfig
from ..layers.position_embeddings import rotate, rotation

_PEAK_SCORE = 10.0
_FAST_SHARE = 3 / 8  # of the rotary pairs. The slower ones cannot tell neighbours apart, and stay free for content.


def neighbour_biases(config: TercetConfig, causal: bool) -> tuple[Tensor, Tensor]:
    """Return the biases of the queries and the keys. The heads prefer δ = -1, 1, -2, 2, … or, if causal, -1, -2, …"""
    assert config.rope_parameters is not None
    size = config.head_dim
    pairs = max(1, round(_FAST_SHARE * size / 2))
    key = torch.zeros(size, device="cpu")
    key[:pairs] = (_PEAK_SCORE * size**0.5 / pairs) ** 0.5
    heads = range(config.num_attention_heads)
    offsets = [-(head + 1) if causal else (head // 2 + 1) * (1 if head % 2 else -1) for head in heads]
    angles = rotation(torch.tensor([offsets], device="cpu"), size, config.rope_parameters["rope_theta"])
    queries = rotate(key.expand(1, len(offsets), 1, size), *angles)
    return queries.flatten(), key.repeat(config.num_key_value_heads or len(offsets))
