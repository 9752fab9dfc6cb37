"""BERT: a stack in which every position sees every other, and the heads that pretrain it."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling, MaskedLMOutput, NextSentencePredictorOutput
from transformers.models.bert.modeling_bert import BertForPreTrainingOutput
from transformers.utils import can_return_tuple

from ...configuration.family_configs import TercetBertConfig
from ..backbone.pretrained import TercetPreTrainedModel
from ..backbone.token_stack import TokenStack
from ..layers.activations import ACTIVATIONS
from ..layers.norms import make_norm
from ..losses.loss_terms import IGNORE_INDEX, LossOutput, Term, cross_entropy, projected_cross_entropy


class TercetBertModel(TokenStack):
    config: TercetBertConfig
    _keys_to_ignore_on_load_unexpected = [r"^(head_transform|lm_head|nsp_head)\."]  # of a pretraining checkpoint

    def __init__(self, config: TercetBertConfig, add_pooling_layer: bool = True) -> None:
        super().__init__(config, config.num_hidden_layers)
        width = config.hidden_size
        self.embed_segments = nn.Embedding(config.type_vocab_size, width) if config.type_vocab_size else None
        self.pools = add_pooling_layer
        self.pooler = nn.Linear(width, width) if self.pools and config.classifier_pooling == "pooler" else None
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPooling:
        vectors = self.embed(input_ids, inputs_embeds)
        if self.embed_segments is not None:
            if token_type_ids is None:
                token_type_ids = torch.zeros(1, 1, dtype=torch.long, device=vectors.device)
            vectors = vectors + self.embed_segments(token_type_ids)
        out = self.transform(vectors, attention_mask, position_ids, **kwargs)
        pooled = self.pool(out.last_hidden_state, attention_mask) if self.pools else None
        return BaseModelOutputWithPooling(out.last_hidden_state, pooled, out.hidden_states, out.attentions)

    def pool(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """One vector for each text: (batch, length, width) → (batch, width)."""
        if self.config.classifier_pooling == "mean":
            return hidden.mean(1) if mask is None else (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return hidden[:, 0] if self.pooler is None else self.pooler(hidden[:, 0]).tanh()


class HeadTransform(nn.Module):
    """The layer between the stack and a head."""

    def __init__(self, config: TercetBertConfig) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size, bias=config.transform_bias)
        self.act = ACTIVATIONS[config.hidden_act]()
        self.norm = make_norm(config)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.norm(self.act(self.dense(hidden)))


class BertWithHead(TercetPreTrainedModel):
    config: TercetBertConfig
    # Any head can start from a pretraining checkpoint, whose other heads it has no use for.
    _keys_to_ignore_on_load_unexpected = [r"^model\.pooler\.", r"^nsp_head\."]

    def __init__(self, config: TercetBertConfig, pooled: bool) -> None:
        super().__init__(config)
        self.model = TercetBertModel(config, add_pooling_layer=pooled)

    def encode(self, *inputs: Tensor | None, **kwargs: Any) -> tuple[BaseModelOutputWithPooling, dict[str, Any]]:
        """The encoder's output, and the part of it that every head passes on."""
        out = self.model(*inputs, return_dict=True, **kwargs)
        return out, {"hidden_states": out.hidden_states, "attentions": out.attentions}


class BertWithMaskedLMHead(BertWithHead):
    _tied_weights_keys = {"lm_head.weight": "model.embed_tokens.weight"}

    def __init__(self, config: TercetBertConfig, pooled: bool) -> None:
        super().__init__(config, pooled)
        self.head_transform = HeadTransform(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=config.lm_head_bias)

    def masked_loss(self, chosen: Tensor, labels: Tensor, smoothing: float) -> Term:
        """Of the vectors (count, width) at the positions that have a label."""
        return projected_cross_entropy(
            self.head_transform(chosen), self.lm_head, labels[labels != IGNORE_INDEX], smoothing
        )


class TercetBertForMaskedLM(BertWithMaskedLMHead):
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
        wanted = labels != IGNORE_INDEX if loss_only and labels is not None else None
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, wanted=wanted, **kwargs)
        count = kwargs.get("num_items_in_batch")
        if loss_only and labels is not None:
            term = self.masked_loss(out.last_hidden_state, labels, smoothing)
            return LossOutput(loss=term.mean(count), terms={"labels": term})
        logits = self.lm_head(self.head_transform(out.last_hidden_state))
        loss = None if labels is None else cross_entropy(logits, labels, smoothing).mean(count)
        return MaskedLMOutput(loss=loss, logits=logits, **passed_on)


class TercetBertForNextSentencePrediction(BertWithHead):
    """Label 0 says that the second segment follows the first; label 1, that it comes from elsewhere."""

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
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
        logits = self.nsp_head(out.pooler_output)
        loss = None if labels is None else cross_entropy(logits, labels).mean()
        return NextSentencePredictorOutput(loss=loss, logits=logits, **passed_on)


class TercetBertForPreTraining(BertWithMaskedLMHead):
    """Masked tokens and the next sentence together. The loss is the sum of the two means."""

    config: TercetBertConfig
    accepts_loss_kwargs = False  # one count cannot serve two terms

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
        out, passed_on = self.encode(input_ids, attention_mask, token_type_ids, **kwargs)
        relation = self.nsp_head(out.pooler_output)
        logits = None if loss_only else self.lm_head(self.head_transform(out.last_hidden_state))
        terms = {}
        if labels is not None and logits is None:
            terms["labels"] = self.masked_loss(out.last_hidden_state[labels != IGNORE_INDEX], labels, smoothing)
        elif labels is not None and logits is not None:
            terms["labels"] = cross_entropy(logits, labels, smoothing)
        if next_sentence_label is not None:
            terms["next_sentence_label"] = cross_entropy(relation, next_sentence_label)
        loss = torch.stack([term.mean() for term in terms.values()]).sum() if terms else None
        if loss_only:
            return LossOutput(loss=loss, terms=terms)
        return BertForPreTrainingOutput(
            loss=loss, prediction_logits=logits, seq_relationship_logits=relation, **passed_on
        )
