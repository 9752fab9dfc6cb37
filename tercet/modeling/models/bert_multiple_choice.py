"""Defines BERT's head that chooses one of several texts."""

from typing import Any

from torch import Tensor
from transformers.modeling_outputs import MultipleChoiceModelOutput
from transformers.utils import can_return_tuple

from ...configuration.bert_config import TercetBertConfig
from ...errors import TercetError
from ..losses.loss_terms import cross_entropy
from .bert_heads import BertWithClassifier


class TercetBertForMultipleChoice(BertWithClassifier):
    """Scores each choice of an example, such as a question paired with each of its possible answers.

    Args:
        config: A `TercetBertConfig`.

    Example:
        >>> model = tercet.TercetBertForMultipleChoice(tercet.TercetBertConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[[5, 6, 7], [5, 6, 8]]])).logits  # (1, 2)
    """

    config: TercetBertConfig

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__(config, classes=1, pooled=True)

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
    ) -> MultipleChoiceModelOutput:
        """Return the logits (batch, choices) of inputs (batch, choices, length), and the loss if there are `labels`."""
        texts = input_ids if inputs_embeds is None else inputs_embeds[..., 0]
        if texts is None or texts.ndim != 3:
            raise TercetError("A multiple-choice model takes input_ids of the shape (batch, choices, length).")
        ids = (input_ids, attention_mask, token_type_ids, position_ids)
        rows = [None if one is None else one.flatten(0, -2) for one in ids]
        out, extras = self.encode(*rows, None if inputs_embeds is None else inputs_embeds.flatten(0, 1), **kwargs)
        logits = self.classify(out.pooler_output).view(texts.shape[:2])
        loss = None if labels is None else cross_entropy(logits, labels).mean()
        return MultipleChoiceModelOutput(loss=loss, logits=logits, **extras)
