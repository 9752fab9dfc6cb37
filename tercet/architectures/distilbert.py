"""DistilBERT, of Sanh et al. (2019). It is BERT without segments and without a pooler."""

from transformers import DistilBertConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.bert_config import TercetBertConfig
from .architecture import Architecture, import_activation, same_fields

_SAME_FIELDS = ("num_hidden_layers", "dropout", "attention_dropout", "initializer_range")


class DistilBert(Architecture):
    model_type = "distilbert"
    family = "bert"
    class_prefix = "DistilBert"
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

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        return TercetBertConfig(
            **same_fields(stock, *_SAME_FIELDS),
            stock_model_type=self.model_type,
            intermediate_size=stock.hidden_dim,
            hidden_act=import_activation(stock, "activation"),
            type_vocab_size=0,
            classifier_pooling="cls",
            pre_classifier_act="relu",
            classifier_dropout=stock.seq_classif_dropout,
        )

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return DistilBertConfig(
            **same_fields(ours, *_SAME_FIELDS),
            hidden_dim=ours.intermediate_size,
            activation=ours.hidden_act,
            seq_classif_dropout=ours.dropout if ours.classifier_dropout is None else ours.classifier_dropout,
        )
