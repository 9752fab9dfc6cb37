"""Defines GPT's head that gives each token a tag."""

from typing import Any

from torch import Tensor, nn
from transformers.modeling_outputs import TokenClassifierOutput
from transformers.utils import can_return_tuple

from ...configuration.gpt_config import TercetGPTConfig
from ..backbone.pretrained import TercetPreTrainedModel
from ..layers.dropout import Dropout
from ..losses.loss_terms import LossOutput, cross_entropy
from .gpt import TercetGPTModel


class TercetGPTForTokenClassification(TercetPreTrainedModel):
    """Gives each token a tag, from the tokens up to that one.

    Args:
        config: A `TercetGPTConfig`.

    Example:
        >>> model = tercet.TercetGPTForTokenClassification(tercet.TercetGPTConfig.from_preset("tiny"))
        >>> logits = model(torch.tensor([[5, 6, 7]])).logits  # (1, 3, num_labels)
    """

    config: TercetGPTConfig
    accepts_loss_kwargs = False  # `Trainer` then averages over accumulated batches itself

    def __init__(self, config: TercetGPTConfig) -> None:
        super().__init__(config)
        self.model = TercetGPTModel(config)
        self.dropout = Dropout(config.dropout if config.classifier_dropout is None else config.classifier_dropout)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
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
    ) -> TokenClassifierOutput | LossOutput:
        """Return the logits, and the loss if there are `labels`. With `loss_only`, return only the loss."""
        options = {"use_cache": False, **kwargs, "return_dict": True}
        out = self.model(input_ids, attention_mask, position_ids, inputs_embeds=inputs_embeds, **options)
        logits = self.classifier(self.dropout(out.last_hidden_state))
        term = None if labels is None else cross_entropy(logits, labels, smoothing)
        if term and loss_only:
            return LossOutput(loss=term.mean(), terms={"labels": term})
        return TokenClassifierOutput(term.mean() if term else None, logits, out.hidden_states, out.attentions)
