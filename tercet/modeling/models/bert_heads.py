"""Defines BERT's heads for fine-tuning: a label for each text, a tag for each token, or the span of an answer."""

from typing import Any

from torch import Tensor, nn
from transformers.modeling_outputs import QuestionAnsweringModelOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from ...configuration.bert_config import TercetBertConfig
from ..layers.dropout import Dropout
from ..layers.feed_forward import ACTIVATIONS
from ..losses.loss_terms import IGNORE_INDEX, LossOutput, LossTerm, classification_loss, cross_entropy
from .bert import BertWithHead, HeadTransform


class PreClassifier(nn.Module):
    """Applies a dense layer and an activation to a text's vector, as DistilBERT's and ELECTRA's classifiers do."""

    def __init__(self, width: int, activation: str) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)
        self.act = ACTIVATIONS[activation]()

    def forward(self, hidden: Tensor) -> Tensor:
        return self.act(self.dense(hidden))


class BertWithClassifier(BertWithHead):
    accepts_loss_kwargs = False  # `Trainer` then averages over accumulated batches itself

    def __init__(self, config: TercetBertConfig, classes: int, pooled: bool = False) -> None:
        super().__init__(config, pooled)
        self.head_transform = HeadTransform(config) if config.classifier_transform else nn.Identity()
        activation = config.pre_classifier_act if pooled else None
        self.pre_classifier = PreClassifier(config.hidden_size, activation) if activation else nn.Identity()
        self.dropout = Dropout(config.dropout if config.classifier_dropout is None else config.classifier_dropout)
        self.classifier = nn.Linear(config.hidden_size, classes)
        self.post_init()

    def classify(self, hidden: Tensor) -> Tensor:
        return self.classifier(self.dropout(self.pre_classifier(self.head_transform(hidden))))


class TercetBertForSequenceClassification(BertWithClassifier):
    """Gives each text one label, several labels or a number, as `config.problem_type` says.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForSequenceClassification(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, num_labels)
    """

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, config.num_labels, pooled=True)
        self.ngrams = self._make_ngrams()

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
    ) -> SequenceClassifierOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss."""
        needs_only_cls = loss_only and self.config.classifier_pooling != "mean"
        positions = (slice(None), slice(1)) if needs_only_cls else None
        inputs = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        out, extras = self.encode(*inputs, output_positions=positions, **kwargs)
        logits = self.classify(out.pooler_output)
        if self.ngrams is not None:
            logits = self.ngrams.blend(logits, input_ids, attention_mask)
        term = None if labels is None else classification_loss(logits, labels, self.config, smoothing)
        if term and loss_only:
            return LossOutput(loss=term.mean(), terms={"labels": term})
        return SequenceClassifierOutput(loss=term.mean() if term else None, logits=logits, **extras)


class TercetBertForTokenClassification(BertWithClassifier):
    """Gives each token a tag.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForTokenClassification(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, 3, num_labels)
    """

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, config.num_labels)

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
    ) -> TokenClassifierOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss."""
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, **kwargs)
        logits = self.classify(out.last_hidden_state)
        term = None if labels is None else cross_entropy(logits, labels, smoothing)
        if term and loss_only:
            return LossOutput(loss=term.mean(), terms={"labels": term})
        return TokenClassifierOutput(loss=term.mean() if term else None, logits=logits, **extras)


class TercetBertForQuestionAnswering(BertWithClassifier):
    """Scores each token as the start and as the end of the answer. A span at `[CLS]` means that there is no answer.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForQuestionAnswering(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).start_logits  # (1, 3)
    """

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, classes=2)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        loss_only: bool = False,
        **kwargs: Any,
    ) -> QuestionAnsweringModelOutput | LossOutput:
        """Return the start and end logits, each (batch, length), and the loss if the answer's positions are given."""
        out, extras = self.encode(input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, **kwargs)
        starts, ends = self.classify(out.last_hidden_state).unbind(-1)
        if start_positions is None or end_positions is None:
            return QuestionAnsweringModelOutput(start_logits=starts, end_logits=ends, **extras)
        # Leaving padding out of the softmax makes the loss independent of how examples are batched.
        mask = attention_mask if loss_only else None
        start_term = _half_loss(starts, start_positions, mask)
        end_term = _half_loss(ends, end_positions, mask)
        loss = start_term.mean() + end_term.mean()
        if loss_only:
            return LossOutput(loss=loss, terms={"start_positions": start_term, "end_positions": end_term})
        return QuestionAnsweringModelOutput(loss=loss, start_logits=starts, end_logits=ends, **extras)


def _half_loss(logits: Tensor, positions: Tensor, mask: Tensor | None) -> LossTerm:
    """Return half the cross entropy, so that the start and end terms add up to their mean."""
    if mask is not None:
        logits = logits.masked_fill(mask == 0, -float("inf"))
    term = cross_entropy(logits, positions.masked_fill(positions >= logits.shape[1], IGNORE_INDEX))
    return LossTerm(term.total / 2, term.targets)
