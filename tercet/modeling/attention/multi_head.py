"""Multi-head attention sublayers: the projections, rotary positions and cache around the attention function."""

from typing import Any

from torch import Tensor, nn
from transformers import EncoderDecoderCache

from ...configuration.base_config import TercetConfig
from ...configuration.plugins import find_part
from ..layers.norms import RMSNorm
from ..layers.position_embeddings import rotate
from .attention_context import Context
from .attention_functions import fast_attention, reference_attention, weights_of
from .lsh_attention import LSHAttention
from .visibility import Visibility
from .window_cache import keep_global_tokens, make_room


class MultiHeadAttention(nn.Module):
    """What self- and cross attention share. Both return their output and, when asked, their weights."""

    def __init__(self, config: TercetConfig, layer: int) -> None:
        super().__init__()
        self.config = config
        self.layer = layer
        self.head_dim = config.head_dim
        width, bias = config.hidden_size, config.attention_bias
        shared_width = self.head_dim * (config.num_key_value_heads or config.num_attention_heads)
        self.q_proj = nn.Linear(width, width, bias=bias)
        self.k_proj = nn.Linear(width, shared_width, bias=bias)
        self.v_proj = nn.Linear(width, shared_width, bias=bias)
        self.o_proj = nn.Linear(width, width, bias=bias)
        self.q_norm = RMSNorm(self.head_dim, eps=config.norm_eps) if config.qk_norm else None
        self.k_norm = RMSNorm(self.head_dim, eps=config.norm_eps) if config.qk_norm else None
        self.dropout = config.attention_dropout
        self.pattern: nn.Module | None = None  # in the place of softmax(QKᵀ)·V under the visibility's mask

    def keys_seen(self, length: int) -> float:
        """By one query, on average, for the cost of a layer."""
        return length

    def heads(
        self, projected: Tensor, norm: nn.Module | None = None, rotation: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """(batch, length, heads · head_dim) → (batch, heads, length, head_dim)"""
        heads = projected.unflatten(-1, (-1, self.head_dim))
        if norm is not None:
            heads = norm(heads)
        if rotation is not None:
            heads = rotate(heads, *rotation)
        return heads.transpose(1, 2)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        if (group := query.shape[1] // key.shape[1]) > 1:  # grouped queries share a key and a value
            key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
        dropout = self.dropout if self.training else 0.0
        if self.pattern is not None:
            output = self.pattern(query, key, value, visibility)
            weights = weights_of(self.pattern, query, key, visibility) if need_weights else None
        elif need_weights or self.config._attn_implementation == "eager":
            output, weights = reference_attention(query, key, value, visibility, dropout)
        else:
            output, weights = fast_attention(query, key, value, visibility, dropout), None
        return self.o_proj(output.transpose(1, 2).flatten(2)), weights


class SelfAttention(MultiHeadAttention):
    """Queries, keys and values from one sequence. The context says whether it is masked."""

    def __init__(self, config: TercetConfig, layer: int, causal: bool) -> None:
        super().__init__(config, layer)
        self.causal, name = causal, config.pattern_of(layer)
        self.hashes = name == "lsh" and not causal  # a translator's decoder attends in full
        if self.hashes:
            self.pattern, self.k_norm = LSHAttention(config, layer), None
            del self.k_proj
        elif name not in ("full", "window", "lsh"):
            self.pattern = find_part(config, "attention_pattern")(config, layer)

    def keys_seen(self, length: int) -> float:
        config, sides = self.config, 1 if self.causal else 2
        if self.hashes:
            return config.lsh_rounds * min(length, 2 * config.lsh_chunk_length)
        return min(sides * length / 2, sides * (config.window_of(self.layer) or length) + config.global_tokens)

    def forward(self, hidden: Tensor, context: Context) -> tuple[Tensor, Tensor | None]:
        query = self.heads(self.q_proj(hidden), self.q_norm, context.rotation)
        key = query if self.hashes else self.heads(self.k_proj(hidden), self.k_norm, context.rotation)
        value, visibility = self.heads(self.v_proj(hidden)), context.visibility
        if context.cache is not None:
            key, value, visibility = self._with_cached(key, value, context)
        return self.attend(query, key, value, visibility, context.need_weights)

    def _with_cached(self, key: Tensor, value: Tensor, context: Context) -> tuple[Tensor, Tensor, Visibility]:
        cache: Any = getattr(context.cache, "self_attention_cache", context.cache)
        visibility, filled, count = context.visibility, context.past + key.shape[2], self.config.global_tokens
        if visibility.window and not context.past:
            make_room(cache, self.layer, visibility.window, count)
        key, value = cache.update(key, value, self.layer)
        if visibility.window and count:
            visibility = keep_global_tokens(cache.layers[self.layer], key, value, visibility, context.past, count)
        if key.shape[2] > filled:  # a static cache returns its empty part too
            key, value = key[:, :, :filled], value[:, :, :filled]
        return key, value, visibility


class CrossAttention(MultiHeadAttention):
    """Queries from the decoder; keys and values from `memory`, the encoder's output, computed once if cached."""

    def forward(self, hidden: Tensor, memory: Tensor, context: Context) -> tuple[Tensor, Tensor | None]:
        cache = context.cache if isinstance(context.cache, EncoderDecoderCache) else None
        if cache is not None and cache.is_updated.get(self.layer):
            stored = cache.cross_attention_cache.layers[self.layer]
            key, value = stored.keys, stored.values
        else:
            key, value = self.heads(self.k_proj(memory), self.k_norm), self.heads(self.v_proj(memory))
            if cache is not None:
                cache.cross_attention_cache.update(key, value, self.layer)
                cache.is_updated[self.layer] = True
        # Beams that share a source are just more queries to it.
        query = self.heads(self.q_proj(hidden).view(len(key), -1, hidden.shape[-1]), self.q_norm)
        output, weights = self.attend(query, key, value, context.memory_visibility, context.need_weights)
        return output.view_as(hidden), weights
