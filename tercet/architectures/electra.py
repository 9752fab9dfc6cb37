"""ELECTRA, of Clark et al. (2020). It is BERT without a pooler, and its embeddings may have their own width."""

from typing import Any

from torch import Tensor
from transformers import ElectraConfig, PreTrainedConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.heads import BASE, PRETRAINING, Head
from ..errors import TercetError
from .bert import Bert


class Electra(Bert):
    model_type = "electra"
    class_prefix = "Electra"
    config_class = ElectraConfig
    renames = (
        (r"^electra\.", ""),
        (r"^embeddings_project", "model.embed_projection"),
        (r"^classifier\.dense", "pre_classifier.dense"),
        (r"^classifier\.out_proj", "classifier"),
        (r"^generator_predictions\.dense", "head_transform.dense"),
        (r"^generator_predictions\.LayerNorm", "head_transform.norm"),
        (r"^generator_lm_head", "lm_head"),
        *Bert.renames,
    )

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        return super().import_fields(stock) | {
            "embedding_size": None if stock.embedding_size == stock.hidden_size else stock.embedding_size,
            "classifier_pooling": "cls",
            "pre_classifier_act": "gelu",
            "transform_act": self.gelu_transform(stock),
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        return super().export_fields(ours) | {"embedding_size": ours.embedding_size or ours.hidden_size}

    def head(self, class_names: list[str] | None) -> Head:
        """Take a discriminator as a model without a head. Its class is `ElectraForPreTraining`."""
        head = super().head(class_names)
        return BASE if head is PRETRAINING else head

    def stock_class(self, head: Head) -> type[PreTrainedModel]:
        if head is PRETRAINING:
            raise TercetError("In transformers, electra has no head that predicts the next sentence.")
        return super().stock_class(head)

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also drop the projection that old files store even if the two widths are equal, and never use."""
        if config.embedding_size is None:
            stock_weights = {name: tensor for name, tensor in stock_weights.items() if "embeddings_project" not in name}
        return super().import_weights(stock_weights, config)
