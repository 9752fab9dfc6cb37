"""Defines BERT's heads for pretraining: masked tokens, the next sentence, or both."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import MaskedLMOutput, NextSentencePredictorOutput
from transformers.models.bert.modeling_bert import BertForPreTrainingOutput
from transformers.utils import can_return_tuple

from ...configuration.bert_config import TercetBertConfig
from ..attention.visibility import select_positions
from ..losses.loss_terms import (
    LossOutput,
    LossTerm,
    VocabularySample,
    cross_entropy,
    labelled_positions,
    pop_sample,
    projected_cross_entropy,
)
from .bert import BertWithHead, HeadTransform


class BertWithMaskedLMHead(BertWithHead):
    _tied_weights_keys = {"lm_head.weight": "model.embed_tokens.weight"}

    def __init__(self, config: TercetBertConfig, pooled: bool) -> None:
        super().__init__(config, pooled)
        self.head_transform = HeadTransform(config, to_embedding_width=True)
        self.lm_head = nn.Linear(config.for_embeddings().hidden_size, config.vocab_size, bias=config.lm_head_bias)

    def masked_loss(
        self, hidden: Tensor, labels: Tensor, positions: Tensor, smoothing: float, sample: VocabularySample | None
    ) -> LossTerm:
        """Compute the masked-token loss from `hidden` (count, width), the vectors at the labelled positions."""
        labels = select_positions(labels, positions)
        every_row = torch.arange(len(labels), device=labels.device)
        return projected_cross_entropy(self.head_transform(hidden), self.lm_head, labels, smoothing, every_row, sample)


class TercetBertForMaskedLM(BertWithMaskedLMHead):
    """Predicts masked tokens.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForMaskedLM(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, 3, vocab_size)
    """

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, pooled=False)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> MaskedLMOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss, faster."""
        known = kwargs.pop("label_positions", None)
        sample = pop_sample(kwargs)
        positions = labelled_positions(labels, known) if loss_only and labels is not None else None
        inputs = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        out, extras = self.encode(*inputs, output_positions=positions, **kwargs)
        logits: Any = self.lm_head(self.head_transform(out.last_hidden_state)) if positions is None else None
        loss = None
        if labels is not None:
            if positions is None:
                term = cross_entropy(logits, labels, smoothing)
            else:
                term = self.masked_loss(out.last_hidden_state, labels, positions, smoothing, sample)
            loss = term.mean(kwargs.get("num_items_in_batch"))
            if loss_only:
                return LossOutput(loss=loss, terms={"labels": term})
        return MaskedLMOutput(loss=loss, logits=logits, **extras)


class TercetBertForNextSentencePrediction(BertWithHead):
    """Predicts whether the second segment follows the first (label 0) or comes from elsewhere (label 1).

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForNextSentencePrediction(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, 2)
    """

    config: TercetBertConfig
    accepts_loss_kwargs = False

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, pooled=True)
        self.nsp_head = nn.Linear(config.hidden_size, 2)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> NextSentencePredictorOutput:
        """Return the logits (batch, 2), and the loss if there are `labels`."""
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, **kwargs)
        logits = self.nsp_head(out.pooler_output)
        loss = None if labels is None else cross_entropy(logits, labels).mean()
        return NextSentencePredictorOutput(loss=loss, logits=logits, **extras)


class TercetBertForPreTraining(BertWithMaskedLMHead):
    """Predicts masked tokens and the next sentence together.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForPreTraining(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).prediction_logits  # (1, 3, vocab_size)
    """

    config: TercetBertConfig
    accepts_loss_kwargs = False  # `Trainer` passes one count of targets, but the loss has two terms

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, pooled=True)
        self.nsp_head = nn.Linear(config.hidden_size, 2)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> BertForPreTrainingOutput | LossOutput:
        """Return both heads' logits. With labels, also return the sum of the two mean losses."""
        sample = pop_sample(kwargs)
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, **kwargs)
        nsp_logits = self.nsp_head(out.pooler_output)
        logits = None if loss_only else self.lm_head(self.head_transform(out.last_hidden_state))
        terms = {}
        if labels is not None and logits is None:
            positions = labelled_positions(labels, kwargs.get("label_positions"))
            hidden = select_positions(out.last_hidden_state, positions)
            terms["labels"] = self.masked_loss(hidden, labels, positions, smoothing, sample)
        elif labels is not None and logits is not None:
            terms["labels"] = cross_entropy(logits, labels, smoothing)
        if next_sentence_label is not None:
            terms["next_sentence_label"] = cross_entropy(nsp_logits, next_sentence_label)
        loss = torch.stack([term.mean() for term in terms.values()]).sum() if terms else None
        if loss_only:
            return LossOutput(loss=loss, terms=terms)
        return BertForPreTrainingOutput(
            loss=loss, prediction_logits=logits, seq_relationship_logits=nsp_logits, **extras
        )
