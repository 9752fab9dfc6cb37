"""BERT's heads for fine-tuning: a label for each text, a tag for each token, or the span of an answer."""

from typing import Any

from torch import Tensor, nn
from transformers.modeling_outputs import (
    QuestionAnsweringModelOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)
from transformers.utils import can_return_tuple

from ...configuration.family_configs import TercetBertConfig
from ..layers.dropout import Dropout
from ..losses.loss_terms import IGNORE_INDEX, LossOutput, Term, classification_loss, cross_entropy
from .bert import BertWithHead, HeadTransform


class BertWithClassifier(BertWithHead):
    accepts_loss_kwargs = False  # `Trainer` then averages over accumulated batches itself

    def __init__(self, config: TercetBertConfig, classes: int, pooled: bool = False) -> None:
        super().__init__(config, pooled)
        self.head_transform = HeadTransform(config) if config.classifier_transform else nn.Identity()
        self.dropout = Dropout(config.dropout if config.classifier_dropout is None else config.classifier_dropout)
        self.classifier = nn.Linear(config.hidden_size, classes)
        self.post_init()

    def classify(self, hidden: Tensor) -> Tensor:
        return self.classifier(self.dropout(self.head_transform(hidden)))


class TercetBertForSequenceClassification(BertWithClassifier):
    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, config.num_labels, pooled=True)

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
    ) -> SequenceClassifierOutput | LossOutput:
        first = (slice(None), slice(1)) if loss_only and self.config.classifier_pooling != "mean" else None
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, wanted=first, **kwargs)
        logits = self.classify(out.pooler_output)
        if labels is None:
            return SequenceClassifierOutput(logits=logits, **passed_on)
        term = classification_loss(logits, labels, self.config, smoothing)
        if loss_only:
            return LossOutput(loss=term.mean(), terms={"labels": term})
        return SequenceClassifierOutput(loss=term.mean(), logits=logits, **passed_on)


class TercetBertForTokenClassification(BertWithClassifier):
    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, config.num_labels)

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
    ) -> TokenClassifierOutput | LossOutput:
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
        logits = self.classify(out.last_hidden_state)
        if labels is None:
            return TokenClassifierOutput(logits=logits, **passed_on)
        term = cross_entropy(logits, labels, smoothing)
        if loss_only:
            return LossOutput(loss=term.mean(), terms={"labels": term})
        return TokenClassifierOutput(loss=term.mean(), logits=logits, **passed_on)


class TercetBertForQuestionAnswering(BertWithClassifier):
    """Scores each token as the first and as the last of the answer. `[CLS]` stands for no answer."""

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, classes=2)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        loss_only: bool = False,
        **kwargs: Any,
    ) -> QuestionAnsweringModelOutput | LossOutput:
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
        starts, ends = self.classify(out.last_hidden_state).unbind(-1)
        if start_positions is None or end_positions is None:
            return QuestionAnsweringModelOutput(start_logits=starts, end_logits=ends, **passed_on)
        # Leaving padding out of the softmax makes the loss independent of how examples are batched.
        hidden_by = attention_mask if loss_only else None
        first, last = _half_loss(starts, start_positions, hidden_by), _half_loss(ends, end_positions, hidden_by)
        loss = first.mean() + last.mean()
        if loss_only:
            return LossOutput(loss=loss, terms={"start_positions": first, "end_positions": last})
        return QuestionAnsweringModelOutput(loss=loss, start_logits=starts, end_logits=ends, **passed_on)


def _half_loss(logits: Tensor, positions: Tensor, mask: Tensor | None) -> Term:
    if mask is not None:
        logits = logits.masked_fill(mask == 0, -float("inf"))
    term = cross_entropy(logits, positions.masked_fill(positions >= logits.shape[1], IGNORE_INDEX))
    return Term(term.total / 2, term.targets)
