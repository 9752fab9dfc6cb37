"""Multi-head attention sublayers: the projections, rotary positions and cache around the attention function."""

from torch import Tensor, nn
from transformers import EncoderDecoderCache

from ..configuration.base_config import TercetConfig
from .attention_functions import fast_attention, reference_attention
from .context import Context
from .norms import RMSNorm
from .positions import rotate
from .visibility import Visibility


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
        if need_weights or self.config._attn_implementation == "eager":
            output, weights = reference_attention(query, key, value, visibility, dropout)
        else:
            output, weights = fast_attention(query, key, value, visibility, dropout), None
        return self.o_proj(output.transpose(1, 2).flatten(2)), weights


class SelfAttention(MultiHeadAttention):
    """Queries, keys and values from one sequence. The context says whether it is masked."""

    def forward(self, hidden: Tensor, context: Context) -> tuple[Tensor, Tensor | None]:
        query = self.heads(self.q_proj(hidden), self.q_norm, context.rotation)
        key = self.heads(self.k_proj(hidden), self.k_norm, context.rotation)
        value = self.heads(self.v_proj(hidden))
        if context.cache is not None:
            cache = getattr(context.cache, "self_attention_cache", context.cache)
            key, value = cache.update(key, value, self.layer)
            if key.shape[2] > (filled := context.past + hidden.shape[1]):  # a static cache returns its empty part too
                key, value = key[:, :, :filled], value[:, :, :filled]
        return self.attend(query, key, value, context.visibility, context.need_weights)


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
