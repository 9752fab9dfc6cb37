"""Defines GPT, a stack in which each position sees only itself and earlier positions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Cache
from transformers.modeling_outputs import (
    BaseModelOutputWithPast,
    CausalLMOutputWithPast,
    SequenceClassifierOutputWithPast,
)
from transformers.utils import can_return_tuple

from ...configuration.gpt_config import TercetGPTConfig
from ..attention.visibility import real_tokens
from ..backbone.pretrained import TercetPreTrainedModel
from ..backbone.stack import TokenStack
from ..generation.generation_mixin import TercetGenerationMixin
from ..generation.kv_cache import CACHE_FIELD, cache_for, cache_output, given_cache
from ..losses.loss_terms import (
    IGNORE_INDEX,
    LossOutput,
    classification_loss,
    cross_entropy,
    pop_sample,
    projected_cross_entropy,
)


class TercetGPTModel(TokenStack):
    """Encodes each token from the tokens up to it, without a task head.

    Args:
        config: A `TercetGPTConfig`.

    Example:
        >>> model = tercet.TercetGPTModel(tercet.TercetGPTConfig.from_preset("tiny"))
        >>> vectors = model(torch.tensor([[5, 6, 7]])).last_hidden_state  # (1, 3, width)
    """

    config: TercetGPTConfig

    def __init__(self, config: TercetGPTConfig) -> None:
        super().__init__(config, config.num_hidden_layers, causal=True)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        past_key_values: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        use_cache: bool | None = None,
        cache: Cache | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPast:
        """Return a vector for each token (batch, length, width). `cache` is another name for `past_key_values`."""
        cache = cache_for(self, given_cache(cache, past_key_values), use_cache)
        out = self.transform(self.embed(input_ids, inputs_embeds), attention_mask, position_ids, cache, **kwargs)
        return BaseModelOutputWithPast(
            last_hidden_state=out.last_hidden_state,
            hidden_states=out.hidden_states,
            attentions=out.attentions,
            **cache_output(cache),
        )


def _extras(out: BaseModelOutputWithPast) -> dict[str, Any]:
    """Return the optional fields that every head copies from the stack's output."""
    return {name: out.get(name) for name in (CACHE_FIELD, "hidden_states", "attentions")}


class TercetGPTForCausalLM(TercetPreTrainedModel, TercetGenerationMixin):
    """Predicts the next token, and generates text.

    Args:
        config: A `TercetGPTConfig`.

    Example:
        >>> model = tercet.TercetGPTForCausalLM(tercet.TercetGPTConfig.from_preset("tiny"))
        >>> ids = model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4)  # (1, 7)
    """

    config: TercetGPTConfig
    _tied_weights_keys = {"lm_head.weight": "model.embed_tokens.weight"}

    def __init__(self, config: TercetGPTConfig) -> None:
        super().__init__(config)
        self.model = TercetGPTModel(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=config.lm_head_bias)
        self.loss_type = "ForCausalLM"  # tells `Trainer` that the labels are shifted, whatever a subclass is named
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        past_key_values: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        cache: Cache | None = None,
        logits_to_keep: int | Tensor = 0,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast | LossOutput:
        """Return the logits, and the loss if there are labels. With `loss_only`, return only the loss, faster.

        `labels` line up with the input and are shifted here. The keyword `shift_labels` takes labels already shifted.
        """
        targets = kwargs.pop("shift_labels", None)
        if targets is None and labels is not None:
            targets = F.pad(labels[:, 1:], (0, 1), value=IGNORE_INDEX)
        positions = kwargs.pop("label_positions", None)
        sample = pop_sample(kwargs)
        use_cache = False if loss_only else use_cache
        out = self.model(
            input_ids, attention_mask, position_ids, past_key_values, inputs_embeds, use_cache, cache,
            return_dict=True, **kwargs,
        )  # fmt: skip
        hidden = out.last_hidden_state
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        logits = None if loss_only and targets is not None else self.lm_head(hidden[:, kept])
        loss = None
        if targets is not None:
            if logits is None:
                term = projected_cross_entropy(hidden, self.lm_head, targets, smoothing, positions, sample)
            else:
                term = cross_entropy(logits, targets[:, kept], smoothing)
            loss = term.mean(kwargs.get("num_items_in_batch"))
            if loss_only:
                return LossOutput(loss=loss, terms={"labels": term})
        return CausalLMOutputWithPast(loss=loss, logits=logits, **_extras(out))


class TercetGPTForSequenceClassification(TercetPreTrainedModel):
    """Classifies a text from its last real token, the only token that has seen the whole text.

    Args:
        config: A `TercetGPTConfig`.

    Example:
        >>> model = tercet.TercetGPTForSequenceClassification(tercet.TercetGPTConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, num_labels)
    """

    config: TercetGPTConfig
    accepts_loss_kwargs = False  # `Trainer` then averages over accumulated batches itself

    def __init__(self, config: TercetGPTConfig) -> None:
        super().__init__(config)
        self.model = TercetGPTModel(config)
        self.score = nn.Linear(config.hidden_size, config.num_labels, bias=False)
        self.ngrams = self._make_ngrams()
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> SequenceClassifierOutputWithPast | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss."""
        options = {"use_cache": False, **kwargs, "return_dict": True}
        out = self.model(input_ids, attention_mask, position_ids, inputs_embeds=inputs_embeds, **options)
        hidden = out.last_hidden_state
        real = real_tokens(attention_mask)
        if real is None and input_ids is not None and self.config.pad_token_id is not None:
            real = input_ids != self.config.pad_token_id
        positions = torch.arange(hidden.shape[1], device=hidden.device)
        last = -1 if real is None else (positions * real).argmax(-1)
        logits = self.score(hidden[torch.arange(len(hidden), device=hidden.device), last])
        if self.ngrams is not None:
            logits = self.ngrams.blend(logits, input_ids, real)

        loss = None
        if labels is not None:
            term = classification_loss(logits, labels, self.config, smoothing)
            loss = term.mean()
            if loss_only:
                return LossOutput(loss=loss, terms={"labels": term})
        return SequenceClassifierOutputWithPast(loss=loss, logits=logits, **_extras(out))
