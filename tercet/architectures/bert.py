"""BERT, of Devlin et al. (2019)."""

from typing import Any, ClassVar

from transformers import BertConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import TercetBertConfig
from .architecture import Architecture, import_activation, require_fields, same_fields

_SAME_FIELDS = ("num_hidden_layers", "intermediate_size", "classifier_dropout")


class Bert(Architecture):
    model_type = "bert"
    family = "bert"
    class_prefix = "Bert"
    config_class: ClassVar[type[PreTrainedConfig]] = BertConfig
    renames: ClassVar[tuple[tuple[str, str], ...]] = (
        (r"\.gamma$", ".weight"),
        (r"\.beta$", ".bias"),
        (r"^(bert\.)?(?=embeddings\.|encoder\.|pooler\.)", "model."),
        (r"embeddings\.word_embeddings", "embed_tokens"),
        (r"embeddings\.position_embeddings", "embed_positions"),
        (r"embeddings\.token_type_embeddings", "embed_segments"),
        (r"embeddings\.LayerNorm", "embed_norm"),
        (r"encoder\.layer\.", "layers."),
        (r"attention\.self\.([qkv])\w+", r"self_attn.\1_proj"),
        (r"attention\.output\.dense", "self_attn.o_proj"),
        (r"attention\.output\.LayerNorm", "self_attn_norm"),
        (r"intermediate\.dense", "mlp.up_proj"),
        (r"output\.dense", "mlp.down_proj"),
        (r"output\.LayerNorm", "mlp_norm"),
        (r"pooler\.dense", "pooler"),
        (r"^cls\.predictions\.transform\.LayerNorm", "head_transform.norm"),
        (r"^cls\.predictions\.transform", "head_transform"),
        (r"^cls\.predictions(\.decoder)?", "lm_head"),
        (r"^cls\.seq_relationship", "nsp_head"),
        (r"^qa_outputs", "classifier"),
    )
    derived_weights = (r"position_ids$",)

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        return TercetBertConfig(**self.import_fields(stock))

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return self.config_class(**self.export_fields(ours))

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        """Return the fields of tercet's config that BERT and its variants share."""
        require_fields(stock, is_decoder=False, add_cross_attention=False, position_embedding_type="absolute")
        return same_fields(stock, *_SAME_FIELDS, "type_vocab_size", "initializer_range") | {
            "stock_model_type": self.model_type,
            "hidden_act": import_activation(stock, "hidden_act"),
            "norm_eps": stock.layer_norm_eps,
            "dropout": stock.hidden_dropout_prob,
            "attention_dropout": stock.attention_probs_dropout_prob,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        """Return the fields of the stock config that BERT and its variants share."""
        return same_fields(ours, *_SAME_FIELDS, "hidden_act") | {
            "type_vocab_size": ours.type_vocab_size or 2,
            "layer_norm_eps": ours.norm_eps,
            "hidden_dropout_prob": ours.dropout,
            "attention_probs_dropout_prob": ours.attention_dropout,
        }

    @staticmethod
    def gelu_transform(stock: PreTrainedConfig) -> str | None:
        """Return `transform_act` for a variant whose masked-token head uses GELU, whatever `hidden_act` is."""
        return None if import_activation(stock, "hidden_act") == "gelu" else "gelu"
