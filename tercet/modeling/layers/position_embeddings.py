"""Encodes positions by a table that is added to the input, by rotating queries and keys, or by a bias on scores."""

import copy
import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ...configuration.base_config import TercetConfig

_PEAK_SCORE = 10.0
_FAST_SHARE = 3 / 8  # of the rotary pairs. The slower ones cannot tell neighbours apart, and stay free for content.


def sinusoids(length: int, width: int) -> Tensor:
    """Return the table (length, width) of sin and cos of p / 10000^(2i/width). All sines come before all cosines."""
    rates = 10000.0 ** -(torch.arange(0, width, 2, dtype=torch.float64, device="cpu") / width)
    angles = torch.arange(length, dtype=torch.float64, device="cpu")[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()[:, : width // 2]], dim=-1).float()


class SinusoidalPositions(nn.Module):
    table: Tensor

    def __init__(self, config: TercetConfig) -> None:
        super().__init__()
        table = sinusoids(config.max_position_embeddings, config.hidden_size)  # `_init_weights` refills it on loading
        self.register_buffer("table", table.to(torch.get_default_device(), torch.get_default_dtype()), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return self.table[positions]


class LearnedPositions(nn.Embedding):
    def __init__(self, config: TercetConfig) -> None:
        super().__init__(config.position_offset + config.max_position_embeddings, config.hidden_size)
        self.offset = config.position_offset

    def forward(self, positions: Tensor) -> Tensor:
        return super().forward(positions + self.offset)


POSITION_TABLES: dict[str, type[nn.Module]] = {"sinusoidal": SinusoidalPositions, "learned": LearnedPositions}


def rotation(positions: Tensor, head_dim: int, theta: float, rates: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return RoPE's cosines and signed sines (Su et al. 2021) for `rotate`, each (batch, length, 1, head_dim).

    Pair i turns by theta^(-2i/head_dim) for each position, or else by `rates[i]`.
    """
    if rates is None:
        rates = 1.0 / theta ** (torch.arange(0, head_dim, 2, dtype=torch.float32, device=positions.device) / head_dim)
    angles = positions[..., None, None].float() * rates
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


def rotation_of(config: TercetConfig, positions: Tensor, theta: float | None = None) -> tuple[Tensor, Tensor]:
    """Return `rotation` with a config's scaling. `theta` replaces the config's base."""
    assert config.rope_parameters is not None
    theta = theta or config.rope_parameters["rope_theta"]
    if config.rope_type == "default":
        return rotation(positions, config.head_dim, theta)
    if theta != (parameters := config.rope_parameters)["rope_theta"]:
        config = copy.copy(config)
        config.rope_parameters = parameters | {"rope_theta": theta}
    # transformers builds one of YaRN's tensors on the default device, and a copy from there would wait for a GPU.
    with nullcontext() if torch.compiler.is_compiling() else torch.device(positions.device):
        rates, factor = scaled_rates(config, positions.max() + 1)
    cos, sin = rotation(positions, config.head_dim, theta, rates)
    return cos * factor, sin * factor


def scaled_rates(config: TercetConfig, length: Tensor | None = None) -> tuple[Tensor, float]:
    """Return the rates of a scaled `rope_type`, and YaRN's factor for the rotation. Only `dynamic` reads `length`."""
    return ROPE_INIT_FUNCTIONS[config.rope_type](config, None if length is None else length.device, seq_len=length)


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate each pair (x[i], x[i + head_dim/2]) of `heads` (batch, length, heads, head_dim) by its angle."""
    swapped = heads.roll(heads.shape[-1] // 2, dims=-1)
    return torch.addcmul(heads * cos.to(heads.dtype), swapped, sin.to(heads.dtype))


def neighbour_biases(config: TercetConfig, causal: bool) -> tuple[Tensor, Tensor]:
    """Return first biases for the queries and the keys, with which each rotary head prefers one neighbour.

    A masked model learns little until its heads have found the adjacent tokens. If the query's bias is the key's,
    turned by δ positions, then key j scores Σ cos(θ·(j - i - δ)) over the rates θ, which peaks at j = i + δ.
    The heads get δ = -1, 1, -2, 2, … or, if causal, -1, -2, …
    """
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


class RelativeBias(nn.Embedding):
    """Holds one number for each head and each bucket of distances, as in T5. All layers of a stack share the table."""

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
