"""RoBERTa, of Liu et al. (2019). It is BERT with positions that start after the padding id, and with other heads."""

from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig, RobertaConfig

from ..configuration.base_config import TercetConfig
from ..errors import TercetError
from .bert import Bert


class Roberta(Bert):
    model_type = "roberta"
    class_prefix = "Roberta"
    config_class = RobertaConfig
    renames = (
        (r"^roberta\.", ""),
        (r"^classifier\.dense", "pooler.dense"),  # the same tanh layer over the first token as BERT's pooler
        (r"^classifier\.out_proj", "classifier"),
        (r"^lm_head\.dense", "head_transform.dense"),
        (r"^lm_head\.layer_norm", "head_transform.norm"),
        (r"^lm_head\.decoder", "lm_head"),
        *Bert.renames,
    )

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        if stock.pad_token_id is None:
            raise TercetError(f"A {self.model_type} model needs pad_token_id, because its positions start after it.")
        offset = stock.pad_token_id + 1
        return super().import_fields(stock) | {
            "position_offset": offset,
            "max_position_embeddings": stock.max_position_embeddings - offset,
            "transform_act": self.gelu_transform(stock),
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        pad_token_id = ours.pad_token_id or 0
        return super().export_fields(ours) | {
            "pad_token_id": pad_token_id,
            "max_position_embeddings": ours.max_position_embeddings + pad_token_id + 1,
        }

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also drop the pooler that old classifiers store beside their own dense layer, and never use."""
        if "classifier.dense.weight" in stock_weights:
            stock_weights = {name: tensor for name, tensor in stock_weights.items() if "pooler." not in name}
        return super().import_weights(stock_weights, config)
