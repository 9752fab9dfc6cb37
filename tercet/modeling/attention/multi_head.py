"""Defines multi-head attention, for both self-attention and cross attention."""

from typing import Any

from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from ...configuration.parts import find_part
from ..layers.norms import RMSNorm
from ..layers.position_embeddings import neighbour_biases, rotate
from .attention_functions import chosen_attention, weights_of
from .visibility import AttentionContext


class MultiHeadAttention(nn.Module):
    """Computes Concat(head₁, …, headₕ)·Wᴼ, where each head is softmax(QKᵀ/√d)·V (Vaswani et al. 2017).

    In training, a kernel may replace `project`, `attend` or `attend_heads`, if it computes the same.
    """

    num_key_value_groups = 1  # tells transformers' attention functions that each query head has its own key

    def __init__(self, config: TercetConfig, layer: int, causal: bool = False, cross: bool = False) -> None:
        super().__init__()
        self.config = config
        self.layer_idx = layer
        self.is_causal = causal
        self.is_cross = cross
        self.head_dim = config.head_dim
        self.scaling = self.head_dim**-0.5 if config.scale_attention else 1.0  # multiplies the scores QKᵀ
        self.dropout = config.attention_dropout
        pattern = "full" if cross else config.pattern_of(layer)
        self.uses_lsh = pattern == "lsh" and not causal  # a seq2seq decoder uses full attention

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

        self.pattern: nn.Module | None = None  # if set, replaces the masked softmax(QKᵀ/√d)·V
        if self.uses_lsh:
            from .lsh_attention import LSHAttention

            self.pattern = LSHAttention(config, layer)
            self.k_norm = None
            del self.k_proj
        elif pattern not in ("full", "window", "lsh"):
            self.pattern = find_part(config, "attention_pattern")(config, layer)
        if config.neighbour_init and config.position_encoding == "rotary" and not (cross or self.uses_lsh):
            vars(self.q_proj)["init_bias"], vars(self.k_proj)["init_bias"] = neighbour_biases(config, causal)

    def forward(
        self, hidden: Tensor, context: AttentionContext, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Attend from `hidden` (batch, length, width) to itself, or to `memory`, which is an encoder's output.

        Returns the output, and the weights (batch, heads, queries, keys) if the context asks for them.
        """
        if memory is not None:
            query = self.q_proj(hidden)
            uncached = memory[:, :0] if self._has_cached_memory(context) else memory
            key, value = self.project(uncached, self.k_proj, self.v_proj)
        elif self.uses_lsh:
            query, value = self.project(hidden, self.q_proj, self.v_proj)
            key = query
        else:
            query, key, value = self.project(hidden, self.q_proj, self.k_proj, self.v_proj)
        heads, weights = self.attend(query, key, value, context)
        return self.o_proj(heads), weights

    def project(self, hidden: Tensor, *layers: nn.Module) -> list[Tensor]:
        """Apply several linear layers to the same vectors."""
        return [layer(hidden) for layer in layers]

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, context: AttentionContext
    ) -> tuple[Tensor, Tensor | None]:
        """Compute all that lies between the projections. The inputs and the output are (batch, length, heads · d)."""
        shape = query.shape
        if self._has_cached_memory(context):
            stored = context.cache.cross_attention_cache.layers[self.layer_idx]
            key, value = stored.keys, stored.values
        else:
            key, value = self.split_heads(key, self.k_norm, context.rotation), self.split_heads(value)
            if context.cache is not None:
                key, value, context = self._update_cache(key, value, context)
        if self.is_cross:  # the beams of one source share its keys, so they are treated as more queries of one row
            query = query.view(key.shape[0], -1, shape[-1])
        query = self.split_heads(query, self.q_norm, context.rotation)
        if self.scaling != self.head_dim**-0.5:  # every attention function and pattern divides the scores by √d
            query = query * (self.scaling * self.head_dim**0.5)
        if (group := query.shape[1] // key.shape[1]) > 1:  # grouped queries share a key and a value
            key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
        heads, weights = self.attend_heads(query, key, value, context)
        return heads.transpose(1, 2).reshape(shape), weights

    def attend_heads(
        self, query: Tensor, key: Tensor, value: Tensor, context: AttentionContext
    ) -> tuple[Tensor, Tensor | None]:
        """Run this layer's pattern, or else the attention function. The tensors are (batch, heads, length, d)."""
        if self.pattern is None:
            return chosen_attention(self, query, key, value, context, self.dropout if self.training else 0.0)
        output = self.pattern(query, key, value, context.visibility)
        return output, weights_of(self.pattern, query, key, context.visibility) if context.need_weights else None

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

    def _has_cached_memory(self, context: AttentionContext) -> bool:
        return self.is_cross and context.cache is not None and context.cache.is_updated.get(self.layer_idx, False)

    def _update_cache(
        self, key: Tensor, value: Tensor, context: AttentionContext
    ) -> tuple[Tensor, Tensor, AttentionContext]:
        """Add the new keys and values to the cache. Returns all keys and values, and the context that fits them."""
        if self.is_cross:
            context.cache.cross_attention_cache.update(key, value, self.layer_idx)
            context.cache.is_updated[self.layer_idx] = True
            return key, value, context
        cache: Any = getattr(context.cache, "self_attention_cache", context.cache)
        if context.visibility.window:
            from .window_cache import update_window_cache

            return update_window_cache(cache, self.layer_idx, key, value, context, self.config.global_tokens)
        total_length = context.past_length + key.shape[2]
        key, value = cache.update(key, value, self.layer_idx)
        if key.shape[2] > total_length:  # a static cache also returns its unused slots
            key, value = key[:, :, :total_length], value[:, :, :total_length]
        return key, value, context
