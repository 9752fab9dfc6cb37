"""Defines the attention sublayers, which put projections, rotary positions and the cache around attention.

Starts each head of rotary attention with a preference for one neighbour.

A masked model learns little beyond the tokens' frequencies until its heads have found the adjacent tokens, and from
uniform attention that takes long. A bias that is the same at every position scores by distance alone: if the query's
bias is the key's, turned by δ positions, then key j scores Σ cos(θ·(j - i - δ)) over the rates θ, which peaks at i + δ.

MERGED: rewrite this docstring as one idea.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache

from ...configuration.base_config import TercetConfig
from ...configuration.plugins import find_part
from ..layers.norms import RMSNorm
from ..layers.position_embeddings import rotate, rotation
from .attention_functions import fast_attention, reference_attention, weights_of
from .lsh_attention import LSHAttention
from .visibility import AttentionContext, Visibility
from .window_cache import keep_global_tokens, use_sliding_cache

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


class MultiHeadAttention(nn.Module):
    """Holds what self- and cross attention share. Both return their output and, if asked, their weights."""

    def __init__(self, config: TercetConfig, layer: int) -> None:
        super().__init__()
        self.config = config
        self.layer = layer
        self.head_dim = config.head_dim
        self.scale = self.head_dim**-0.5 if config.scale_attention else 1.0  # multiplies the scores QKᵀ
        width = config.hidden_size
        bias = config.attention_bias
        query_width = self.head_dim * config.num_attention_heads
        key_value_width = self.head_dim * (config.num_key_value_heads or config.num_attention_heads)
        self.q_proj = nn.Linear(width, query_width, bias=bias)
        self.k_proj = nn.Linear(width, key_value_width, bias=bias)
        self.v_proj = nn.Linear(width, key_value_width, bias=bias)
        self.o_proj = nn.Linear(query_width, width, bias=bias and config.attention_output_bias)
        # These two ignore `norm_type`, whose norms have the model's width and not a head's.
        self.q_norm = RMSNorm(self.head_dim, eps=config.norm_eps) if config.qk_norm else None
        self.k_norm = RMSNorm(self.head_dim, eps=config.norm_eps) if config.qk_norm else None
        self.dropout = config.attention_dropout
        self.pattern: nn.Module | None = None  # if set, replaces the masked softmax(QKᵀ/√d)·V

    def keys_seen(self, length: int) -> float:
        """Return how many keys one query sees on average. The estimate of a layer's cost uses this number."""
        return length

    def split_heads(
        self, projected: Tensor, norm: nn.Module | None = None, rotation: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Reshape (batch, length, heads · d) to (batch, heads, length, d), and apply the norm and the rotation."""
        heads = projected.unflatten(-1, (-1, self.head_dim))
        if norm is not None:
            heads = norm(heads)
        if rotation is not None:
            heads = rotate(heads, *rotation)
        return heads.transpose(1, 2)

    def scale_and_group(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Apply this layer's own scale to the queries, and give each query head a key and a value."""
        if self.scale != self.head_dim**-0.5:  # every attention function and pattern divides the scores by √d
            query = query * (self.scale * self.head_dim**0.5)
        if (group := query.shape[1] // key.shape[1]) > 1:  # grouped queries share a key and a value
            key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
        return query, key, value

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        visibility: Visibility,
        need_weights: bool,
        bias: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        query, key, value = self.scale_and_group(query, key, value)
        dropout = self.dropout if self.training else 0.0
        if self.pattern is not None:
            output = self.pattern(query, key, value, visibility)
            weights = weights_of(self.pattern, query, key, visibility) if need_weights else None
        elif need_weights or self.config._attn_implementation == "eager":
            output, weights = reference_attention(query, key, value, visibility, dropout, bias)
        else:
            output, weights = fast_attention(query, key, value, visibility, dropout, bias), None
        return self.o_proj(output.transpose(1, 2).flatten(2)), weights


class SelfAttention(MultiHeadAttention):
    """Takes its queries, keys and values from one sequence. The context says which keys a query sees."""

    def __init__(self, config: TercetConfig, layer: int, causal: bool) -> None:
        super().__init__(config, layer)
        self.causal = causal
        name = config.pattern_of(layer)
        self.uses_lsh = name == "lsh" and not causal  # a seq2seq decoder uses full attention
        if self.uses_lsh:
            self.pattern = LSHAttention(config, layer)
            self.k_norm = None
            del self.k_proj
        elif name not in ("full", "window", "lsh"):
            self.pattern = find_part(config, "attention_pattern")(config, layer)
        if config.neighbour_init and config.position_encoding == "rotary" and not self.uses_lsh:
            query_bias, key_bias = neighbour_biases(config, causal)
            vars(self.q_proj)["init_bias"], vars(self.k_proj)["init_bias"] = query_bias, key_bias

    def keys_seen(self, length: int) -> float:
        config = self.config
        sides = 1 if self.causal else 2
        if self.uses_lsh:
            return config.lsh_rounds * min(length, 2 * config.lsh_chunk_length)
        if config.position_encoding == "relative":  # the bias takes dense attention, even with a window
            return length
        return min(sides * length / 2, sides * (config.window_of(self.layer) or length) + config.global_tokens)

    def forward(self, hidden: Tensor, context: AttentionContext) -> tuple[Tensor, Tensor | None]:
        query = self.split_heads(self.q_proj(hidden), self.q_norm, context.rotation)
        key = query if self.uses_lsh else self.split_heads(self.k_proj(hidden), self.k_norm, context.rotation)
        value = self.split_heads(self.v_proj(hidden))
        visibility = context.visibility
        if context.cache is not None:
            key, value, visibility = self._update_cache(key, value, context)
        bias = None if context.position_bias is None else _bias_of_keys(context.position_bias, visibility, key.shape[2])
        return self.attend(query, key, value, visibility, context.need_weights, bias)

    def _update_cache(self, key: Tensor, value: Tensor, context: AttentionContext) -> tuple[Tensor, Tensor, Visibility]:
        """Add the new keys and values to the cache. Returns all keys and values, and their visibility."""
        cache: Any = getattr(context.cache, "self_attention_cache", context.cache)
        visibility = context.visibility
        total_length = context.past_length + key.shape[2]
        global_tokens = self.config.global_tokens
        if visibility.window and not context.past_length:
            use_sliding_cache(cache, self.layer, visibility.window, global_tokens)
        key, value = cache.update(key, value, self.layer)
        if visibility.window and global_tokens:
            stored = cache.layers[self.layer]
            visibility = keep_global_tokens(stored, key, value, visibility, context.past_length, global_tokens)
        if key.shape[2] > total_length:  # a static cache also returns its unused slots
            key, value = key[:, :, :total_length], value[:, :, :total_length]
        return key, value, visibility


def _bias_of_keys(bias: Tensor, visibility: Visibility, keys: int) -> Tensor:
    """Drop the columns of `bias` whose tokens a sliding-window cache has dropped."""
    if visibility.key_positions is None:
        return bias[..., -keys:]
    return bias[0, :, :, visibility.key_positions].movedim(2, 0)


class CrossAttention(MultiHeadAttention):
    """Attends from the decoder to `memory`, the encoder's output. A cache keeps the memory's keys and values."""

    def forward(self, hidden: Tensor, memory: Tensor, context: AttentionContext) -> tuple[Tensor, Tensor | None]:
        cache = context.cache if isinstance(context.cache, EncoderDecoderCache) else None
        if cache is not None and cache.is_updated.get(self.layer):
            stored = cache.cross_attention_cache.layers[self.layer]
            key, value = stored.keys, stored.values
        else:
            key, value = self.split_heads(self.k_proj(memory), self.k_norm), self.split_heads(self.v_proj(memory))
            if cache is not None:
                cache.cross_attention_cache.update(key, value, self.layer)
                cache.is_updated[self.layer] = True
        # The beams of one source share its keys, so they are treated as more queries of one row.
        projected = self.q_proj(hidden)
        query = self.split_heads(projected.view(len(key), -1, projected.shape[-1]), self.q_norm)
        output, weights = self.attend(query, key, value, context.memory_visibility, context.need_weights)
        return output.view_as(hidden), weights
