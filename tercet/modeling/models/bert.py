"""Defines BERT, a stack in which every position sees every other, and the heads for pretraining it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling, MaskedLMOutput, NextSentencePredictorOutput
from transformers.models.bert.modeling_bert import BertForPreTrainingOutput
from transformers.utils import can_return_tuple

from ...configuration.bert_config import TercetBertConfig
from ..attention.visibility import select_positions
from ..backbone.pretrained import TercetPreTrainedModel
from ..backbone.sentence_files import write_sentence_files
from ..backbone.stack import TokenStack
from ..layers.feed_forward import ACTIVATIONS
from ..layers.norms import make_norm
from ..losses.loss_terms import (
    LossOutput,
    LossTerm,
    VocabularySample,
    cross_entropy,
    labelled_positions,
    pop_sample,
    projected_cross_entropy,
)


class TercetBertModel(TokenStack):
    """Encodes each token in its context, without a task head.

    Args:
        config: A `TercetBertConfig`.
        add_pooling_layer: Whether the output also has `pooler_output`, one vector for each text.

    Example:
        >>> model = tercet.TercetBertModel(tercet.TercetBertConfig.from_preset("tiny"))
        >>> vectors = model(torch.tensor([[5, 6, 7]])).last_hidden_state  # (1, 3, width)
    """

    config: TercetBertConfig
    _keys_to_ignore_on_load_unexpected = [r"^(head_transform|lm_head|nsp_head)\."]  # the pretraining heads

    def __init__(self, config: TercetBertConfig, add_pooling_layer: bool = True) -> None:
        super().__init__(config, config.num_hidden_layers)
        width = config.hidden_size
        self.embed_segments = _optional_table(config.type_vocab_size, config)
        self.embed_tasks = _optional_table(config.task_type_vocab_size, config)
        self.has_pooling = add_pooling_layer
        self.pooler = nn.Linear(width, width) if self.has_pooling and config.classifier_pooling == "pooler" else None
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        task_type_ids: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPooling:
        """Return a vector for each token (batch, length, width), and one for each text (batch, width)."""
        vectors = self.embed(input_ids, inputs_embeds)
        for table, ids in ((self.embed_segments, token_type_ids), (self.embed_tasks, task_type_ids)):
            if table is None:
                continue
            if ids is None or table.num_embeddings == 1:  # RoBERTa has one segment, whatever its tokenizer says
                ids = torch.zeros(1, 1, dtype=torch.long, device=vectors.device)
            vectors = vectors + table(ids)
        out = self.transform(vectors, attention_mask, position_ids, **kwargs)
        pooled = self.pool(out.last_hidden_state, attention_mask) if self.has_pooling else None
        return BaseModelOutputWithPooling(out.last_hidden_state, pooled, out.hidden_states, out.attentions)

    def pool(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """Reduce (batch, length, width) to one vector for each text, (batch, width)."""
        if self.config.classifier_pooling == "mean":
            return hidden.mean(1) if mask is None else (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return hidden[:, 0] if self.pooler is None else self.pooler(hidden[:, 0]).tanh()

    def write_own_files(self, folder: Path) -> None:
        super().write_own_files(folder)
        write_sentence_files(folder, self.config)


def _optional_table(rows: int, config: TercetBertConfig) -> nn.Embedding | None:
    return nn.Embedding(rows, config.for_embeddings().hidden_size) if rows else None


class HeadTransform(nn.Module):
    """Applies a dense layer, the activation and a norm between the stack and a head."""

    def __init__(self, config: TercetBertConfig, to_embedding_width: bool = False) -> None:
        super().__init__()
        output_config = config.for_embeddings() if to_embedding_width else config
        self.dense = nn.Linear(config.hidden_size, output_config.hidden_size, bias=config.transform_bias)
        self.act = ACTIVATIONS[config.transform_act or config.hidden_act]()
        self.norm = make_norm(output_config)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.norm(self.act(self.dense(hidden)))


class BertWithHead(TercetPreTrainedModel):
    config: TercetBertConfig
    # Any head can start from a pretraining checkpoint, and ignores the checkpoint's other heads.
    _keys_to_ignore_on_load_unexpected = [r"^model\.pooler\.", r"^nsp_head\."]

    def __init__(self, config: TercetBertConfig, pooled: bool) -> None:
        super().__init__(config)
        self.model = TercetBertModel(config, add_pooling_layer=pooled)

    def encode(self, *inputs: Tensor | None, **kwargs: Any) -> tuple[BaseModelOutputWithPooling, dict[str, Any]]:
        """Run the encoder. Returns its output, and the optional fields that every head adds to its own output."""
        out = self.model(*inputs, return_dict=True, **kwargs)
        return out, {"hidden_states": out.hidden_states, "attentions": out.attentions}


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
        labels: Tensor | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> MaskedLMOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss, faster."""
        known = kwargs.pop("label_positions", None)
        sample = pop_sample(kwargs)
        positions = labelled_positions(labels, known) if loss_only and labels is not None else None
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, output_positions=positions, **kwargs)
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
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> NextSentencePredictorOutput:
        """Return the logits (batch, 2), and the loss if there are `labels`."""
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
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
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        loss_only: bool = False,
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> BertForPreTrainingOutput | LossOutput:
        """Return both heads' logits. With labels, also return the sum of the two mean losses."""
        sample = pop_sample(kwargs)
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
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
