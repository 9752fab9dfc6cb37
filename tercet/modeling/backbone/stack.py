"""Defines the stack of blocks. `Stack` maps vectors to vectors, and `TokenStack` adds the embedding of token ids."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, EncoderDecoderCache

from ...configuration.base_config import TercetConfig
from ...configuration.parts import find_part
from ...errors import TercetError
from ..attention.multi_head import MultiHeadAttention
from ..attention.visibility import AttentionContext, Positions, Visibility, additive_mask, number_texts
from ..layers.dropout import Dropout
from ..layers.feed_forward import FeedForward
from ..layers.norms import make_norm
from ..layers.position_embeddings import POSITION_TABLES, RelativeBias, rotation_of
from .block import Block
from .pretrained import TercetPreTrainedModel


@dataclass
class StackOutput:
    last_hidden_state: Tensor
    hidden_states: tuple[Tensor, ...] | None
    attentions: tuple[Tensor, ...] | None
    cross_attentions: tuple[Tensor, ...] | None


class Stack(TercetPreTrainedModel):
    """Adds position embeddings and runs `depth` blocks. With pre-norm, a final norm follows."""

    def __init__(self, config: TercetConfig, depth: int, causal: bool = False, cross_attention: bool = False) -> None:
        super().__init__(config)
        self.causal = causal
        without_table = dict.fromkeys(("rotary", "relative", "none"))
        positions_class = _module_class(config, "position_encoding", POSITION_TABLES | without_table)
        embedding_config = config.for_embeddings()
        self.embed_positions = positions_class(embedding_config) if positions_class else None
        self.relative_bias = RelativeBias(config, causal) if config.position_encoding == "relative" else None
        self.embed_norm = make_norm(embedding_config) if config.embedding_norm else nn.Identity()
        self.embed_dropout = Dropout(config.dropout if config.embedding_dropout is None else config.embedding_dropout)
        widths = embedding_config.hidden_size, config.hidden_size
        self.embed_projection = nn.Identity() if widths[0] == widths[1] else nn.Linear(*widths)
        self.layers = nn.ModuleList(
            Block(
                config,
                self_attn=MultiHeadAttention(config, layer, causal),
                cross_attn=MultiHeadAttention(config, layer, cross=True) if cross_attention else None,
                mlp=_module_class(config, "feed_forward", {"plain": FeedForward, "gated": FeedForward})(config),
                input_is_normed=config.embedding_norm and layer == 0,
            )
            for layer in range(depth)
        )
        self.norm = make_norm(config) if config.norm_placement == "pre" else nn.Identity()
        for name, module in self.layers.named_modules():
            if name.endswith(("o_proj", "down_proj")):  # these layers write to the residual stream
                scale = 1 / math.sqrt(2 * depth) if config.scale_residual_init else 1.0  # as in GPT-2
                module.init_std = 0.0 if config.zero_residual_init else config.initializer_range * scale

    def transform(
        self,
        vectors: Tensor,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        output_positions: Positions | None = None,
        global_attention_mask: Tensor | None = None,
        text_numbers: Tensor | None = None,
        **keywords: Any,
    ) -> StackOutput:
        """Run `vectors` (batch, length, width) through the stack. Masks are (batch, keys), 1 at real tokens.

        An `attention_mask` (batch, heads or 1, queries, keys) replaces both the padding mask and the causal mask.
        With no mask, `text_numbers` or `position_ids` that restart keep the texts of one row apart.
        With `output_positions`, the result holds only those positions, and the last block skips the others.
        """
        need_weights = self.config.output_attentions if output_attentions is None else output_attentions
        need_states = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        past_length = 0 if cache is None else int(cache.get_seq_length())
        positions = self._positions(vectors, attention_mask, position_ids, past_length)
        # The positions of texts that share a row are below the row's length.
        if past_length + vectors.shape[1] > self.config.max_position_embeddings or (
            position_ids is not None and text_numbers is None
        ):
            self._check_positions(positions)
        if position_ids is not None and text_numbers is None and attention_mask is None and not past_length:
            text_numbers = number_texts(position_ids.expand(len(vectors), -1))
        visibility = Visibility(self.causal, text_numbers=text_numbers)
        bias = self._position_bias(vectors, past_length)
        if attention_mask is not None and attention_mask.ndim == 4:
            # A mask for a static cache also covers the unused slots.
            added = additive_mask(attention_mask[..., : past_length + vectors.shape[1]], vectors.dtype)
            bias = added if bias is None else bias + added
            visibility.sees_ahead = True
        else:
            visibility.padding = _padding_mask(attention_mask)
        visibility.is_global = self._global_tokens(vectors, visibility, past_length, global_attention_mask)
        self._check_visibility(visibility, has_memory=memory is not None)
        context = AttentionContext(
            visibility,
            cache=cache,
            past_length=past_length,
            need_weights=need_weights,
            position_bias=bias,
            keywords=keywords | {"position_ids": positions},
        )
        if memory is not None:
            context.of_memory = AttentionContext(
                Visibility(padding=_padding_mask(memory_mask)),
                cache=cache if isinstance(cache, EncoderDecoderCache) else None,
                need_weights=need_weights,
                keywords=keywords,
            )
        windows = [self.config.window_of(layer) for layer in range(len(self.layers))]
        by_window = {window: self._layer_context(context, positions, window) for window in set(windows)}
        contexts = [by_window[window] for window in windows]
        if output_positions is not None:
            contexts[-1] = replace(contexts[-1], output_positions=output_positions)

        if self.embed_positions is not None:
            vectors = vectors + self.embed_positions(positions).to(vectors.dtype)
        hidden = self.embed_projection(self.embed_dropout(self.embed_norm(vectors)))
        states, attentions, cross_attentions = [], [], []
        for block, context in zip(self.layers, contexts, strict=True):
            if need_states:
                states.append(hidden)
            hidden, self_weights, cross_weights = block(hidden, memory, context)
            if need_weights:
                attentions.append(self_weights)
                cross_attentions.append(cross_weights)
        hidden = self.norm(hidden)
        return StackOutput(
            last_hidden_state=hidden,
            hidden_states=(*states, hidden) if need_states else None,
            attentions=tuple(attentions) if need_weights else None,
            cross_attentions=tuple(cross_attentions) if need_weights and memory is not None else None,
        )

    def _positions(self, vectors: Tensor, mask: Tensor | None, position_ids: Tensor | None, past_length: int) -> Tensor:
        """Return the position of each vector, (batch or 1, length). Position 0 is a row's first real token."""
        length = vectors.shape[1]
        if position_ids is not None:
            return position_ids
        positions = torch.arange(past_length, past_length + length, device=vectors.device)[None]
        if mask is None or mask.ndim != 2:
            return positions
        left_padding = mask.long().argmax(-1, keepdim=True)
        return (positions - left_padding).clamp(min=0)

    def _check_positions(self, positions: Tensor) -> None:
        """Refuse a position beyond the table. This waits for the device, so call it only if there can be one."""
        limit = self.config.max_position_embeddings
        if self.config.position_encoding in POSITION_TABLES and (needed := int(positions.max()) + 1) > limit:
            raise TercetError(
                f"The input has {needed} tokens, but the position table holds {limit} (max_position_embeddings). "
                "Split the input, or use a model with a longer table or rotary positions."
            )

    def _check_visibility(self, visibility: Visibility, has_memory: bool) -> None:
        """Refuse packed texts or a 4D mask where a part of the model would not obey them."""
        is_packed = visibility.text_numbers is not None
        if (is_packed or visibility.sees_ahead) and self.config.attention_pattern not in ("full", "window"):
            obstacle = f"attention_pattern {self.config.attention_pattern!r}"
        elif is_packed and has_memory:
            obstacle = "An encoder-decoder"
        elif visibility.sees_ahead and visibility.is_global is not None:
            obstacle = "Attention with global tokens"
        else:
            return
        given = "packed texts (position_ids that restart)" if is_packed else "a 4D attention mask"
        raise TercetError(f"{obstacle} cannot take {given}. Give each text a row, with a mask (batch, length).")

    def _position_bias(self, vectors: Tensor, past_length: int) -> Tensor | None:
        """Return the relative bias (1, heads, queries, keys). Padding on either side changes no distance."""
        if self.relative_bias is None:
            return None
        keys = torch.arange(past_length + vectors.shape[1], device=vectors.device)
        return self.relative_bias(keys[past_length:, None] - keys)[None].contiguous()

    def _global_tokens(
        self, vectors: Tensor, visibility: Visibility, past_length: int, global_mask: Tensor | None
    ) -> Tensor | None:
        """Mark the global tokens: the first `global_tokens` real tokens of each text, and those in `global_mask`."""
        if global_mask is not None and self.causal:
            raise TercetError("global_attention_mask works only in an encoder. For a decoder, set global_tokens.")
        if not self.config.global_tokens and global_mask is None:
            return None
        padding, numbers = visibility.padding, visibility.text_numbers
        real = vectors.new_ones(1, past_length + vectors.shape[1], dtype=torch.bool) if padding is None else padding
        text_starts = 0 if numbers is None else torch.searchsorted(numbers, numbers)
        first = real.cumsum(1) - text_starts <= self.config.global_tokens
        return real & (first if global_mask is None else first | global_mask.bool())

    def _layer_context(self, context: AttentionContext, positions: Tensor, window: int | None) -> AttentionContext:
        """Return the context for the layers that have this window size."""
        is_global = context.visibility.is_global if window else None
        context = replace(context, visibility=replace(context.visibility, window=window, is_global=is_global))
        if self.config.position_encoding == "rotary":
            context.rotation = rotation_of(self.config, positions, self.config.window_rope_theta if window else None)
        return context


def _module_class(config: TercetConfig, field: str, built_in: Mapping[str, Any]) -> Any:
    """Return the class that a config field names: a built-in class, or a user's part."""
    name = getattr(config, field)
    return built_in[name] if name in built_in else find_part(config, field)


def _padding_mask(mask: Tensor | None) -> Tensor | None:
    if mask is not None and mask.ndim != 2:
        raise TercetError(f"This attention mask must have the shape (batch, length), not {tuple(mask.shape)}.")
    return None if mask is None else mask.bool()


class TokenStack(Stack):
    """Adds a table of token embeddings to a stack."""

    def __init__(self, config: TercetConfig, depth: int, causal: bool = False) -> None:
        super().__init__(config, depth, causal)
        width = config.for_embeddings().hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        self.embed_scale = width**0.5 if config.scale_embedding else 1.0
        if config.scale_embedding:  # the scaled embeddings start with deviation 1, to match the sinusoids
            self.embed_tokens.init_std = 1 / self.embed_scale  # type: ignore[assignment]

    def embed(self, input_ids: Tensor | None, inputs_embeds: Tensor | None) -> Tensor:
        """Map ids (batch, length) to vectors (batch, length, width). `inputs_embeds` replaces the table lookup."""
        if (input_ids is None) == (inputs_embeds is None):
            raise TercetError("Pass exactly one of the two: token ids, or their embeddings.")
        vectors = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        return vectors * self.embed_scale if self.embed_scale != 1 else vectors
