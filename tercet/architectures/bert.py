"""BERT, of Devlin et al. (2019)."""

from transformers import BertConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import TercetBertConfig
from .architecture import Architecture, import_activation, require_fields, same_fields


class Bert(Architecture):
    model_type = "bert"
    family = "bert"
    class_prefix = "Bert"
    renames = (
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
        require_fields(
            stock, is_decoder=False, add_cross_attention=False, position_embedding_type="absolute", pruned_heads={}
        )
        return TercetBertConfig(
            **same_fields(stock, "num_hidden_layers", "intermediate_size", "type_vocab_size", "initializer_range"),
            hidden_act=import_activation(stock, "hidden_act"),
            norm_eps=stock.layer_norm_eps,
            dropout=stock.hidden_dropout_prob,
            attention_dropout=stock.attention_probs_dropout_prob,
            classifier_dropout=stock.classifier_dropout,
        )

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return BertConfig(
            **same_fields(ours, "num_hidden_layers", "intermediate_size", "hidden_act", "classifier_dropout"),
            type_vocab_size=ours.type_vocab_size or 2,
            layer_norm_eps=ours.norm_eps,
            hidden_dropout_prob=ours.dropout,
            attention_probs_dropout_prob=ours.attention_dropout,
        )
