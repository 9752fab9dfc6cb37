"""ModernBERT, of Warner et al. (2024): pre-norm, rotary positions, gated layers and local attention."""

from transformers import ModernBertConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.bert_config import TercetBertConfig
from .architecture import Architecture, import_activation, import_rope_theta, require_fields, same_fields

_SAME_FIELDS = (
    "num_hidden_layers",
    "intermediate_size",
    "norm_eps",
    "norm_bias",
    "attention_bias",
    "mlp_bias",
    "attention_dropout",
)


class ModernBert(Architecture):
    model_type = "modernbert"
    family = "bert"
    class_prefix = "ModernBert"
    renames = (
        (r"^(?=embeddings\.|layers\.|final_norm\.)", "model."),
        (r"embeddings\.tok_embeddings", "embed_tokens"),
        (r"embeddings\.norm", "embed_norm"),
        (r"\.attn\.Wqkv", ".self_attn.q_proj+k_proj+v_proj"),
        (r"\.attn\.Wo", ".self_attn.o_proj"),
        (r"\.attn_norm", ".self_attn_norm"),
        (r"mlp\.Wi", "mlp.gate_proj+up_proj"),
        (r"mlp\.Wo", "mlp.down_proj"),
        (r"final_norm", "norm"),
        (r"^head\.", "head_transform."),
        (r"^decoder\.", "lm_head."),
    )
    derived_weights = (r"position_ids$", r"inv_freq$")

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        head_dim = stock.hidden_size // stock.num_attention_heads
        require_fields(stock, classifier_activation=stock.hidden_activation, head_dim=head_dim)
        window_layers = [layer for layer, kind in enumerate(stock.layer_types) if kind == "sliding_attention"]
        return TercetBertConfig(
            **same_fields(stock, *_SAME_FIELDS),
            norm_placement="pre",
            position_encoding="rotary",
            rope_parameters={"rope_theta": import_rope_theta(stock.rope_parameters["full_attention"])},
            attention_pattern="window" if window_layers else "full",
            sliding_window=stock.local_attention // 2,
            window_layers=window_layers,
            window_rope_theta=import_rope_theta(stock.rope_parameters["sliding_attention"]),
            feed_forward="gated",
            hidden_act=import_activation(stock, "hidden_activation"),
            type_vocab_size=0,
            lm_head_bias=stock.decoder_bias,
            dropout=0.0,
            embedding_dropout=stock.embedding_dropout,
            activation_dropout=stock.mlp_dropout,
            classifier_pooling=stock.classifier_pooling,
            classifier_transform=True,
            classifier_dropout=stock.classifier_dropout,
            transform_bias=stock.classifier_bias,
        )

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        theta = (ours.rope_parameters or {}).get("rope_theta", 10_000.0)
        return ModernBertConfig(
            **same_fields(ours, *_SAME_FIELDS),
            hidden_activation=ours.hidden_act,
            classifier_activation=ours.hidden_act,
            layer_types=ours.layer_types,
            local_attention=2 * (ours.sliding_window or 64),
            rope_parameters={
                "full_attention": {"rope_type": "default", "rope_theta": theta},
                "sliding_attention": {"rope_type": "default", "rope_theta": ours.window_rope_theta or theta},
            },
            cls_token_id=ours.bos_token_id,
            sep_token_id=ours.eos_token_id,
            decoder_bias=ours.lm_head_bias,
            classifier_bias=ours.transform_bias,
            classifier_pooling="mean" if ours.classifier_pooling == "mean" else "cls",
            classifier_dropout=ours.classifier_dropout or 0.0,
            embedding_dropout=ours.embedding_dropout or 0.0,
            mlp_dropout=ours.activation_dropout,
        )
