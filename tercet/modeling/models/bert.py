"""Defines BERT, a stack in which every position sees every other, and what all its heads share."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from ...configuration.bert_config import TercetBertConfig
from ..attention.visibility import real_tokens
from ..backbone.pretrained import TercetPreTrainedModel
from ..backbone.sentence_files import write_sentence_files
from ..backbone.stack import TokenStack
from ..layers.feed_forward import ACTIVATIONS
from ..layers.norms import make_norm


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
    _keys_to_ignore_on_load_unexpected = [r"^(head_transform|lm_head|nsp_head|ngrams)\."]  # parts of heads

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
        pooled = self.pool(out.last_hidden_state, real_tokens(attention_mask)) if self.has_pooling else None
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
