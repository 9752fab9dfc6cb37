"""Maps DistilBERT, of Sanh et al. (2019): BERT without segments and without a pooler."""

from typing import Any

from ..configuration.base_config import TercetConfig
from .architecture import Architecture


class DistilBert(Architecture):
    model_type = "distilbert"
    family = "bert"
    same_fields = ("num_hidden_layers", "dropout", "attention_dropout", "initializer_range")
    renamed_fields = {"intermediate_size": "hidden_dim", "classifier_dropout": "seq_classif_dropout"}
    activation_field = "activation"
    fixed_fields = {
        "stock_model_type": model_type,
        "type_vocab_size": 0,
        "classifier_pooling": "cls",
        "pre_classifier_act": "relu",
    }
    renames = (
        (r"^(distilbert\.)?(?=embeddings\.|transformer\.)", "model."),
        (r"embeddings\.word_embeddings", "embed_tokens"),
        (r"embeddings\.position_embeddings", "embed_positions"),  # holds the sinusoids, if the model has them
        (r"embeddings\.LayerNorm", "embed_norm"),
        (r"transformer\.layer\.", "layers."),
        (r"attention\.([qkvo])\w*_lin", r"self_attn.\1_proj"),
        (r"sa_layer_norm", "self_attn_norm"),
        (r"ffn\.lin1", "mlp.up_proj"),
        (r"ffn\.lin2", "mlp.down_proj"),
        (r"output_layer_norm", "mlp_norm"),
        (r"^vocab_transform", "head_transform.dense"),
        (r"^vocab_layer_norm", "head_transform.norm"),
        (r"^vocab_projector", "lm_head"),
        (r"^pre_classifier", "pre_classifier.dense"),
        (r"^qa_outputs", "classifier"),
    )
    derived_weights = (r"position_ids$",)

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        dropout = ours.dropout if ours.classifier_dropout is None else ours.classifier_dropout
        return super().export_fields(ours) | {"seq_classif_dropout": dropout}
