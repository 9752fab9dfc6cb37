"""Maps ModernBERT, of Warner et al. (2024): pre-norm, rotary positions, gated layers and local attention."""

from typing import Any

from transformers import PreTrainedConfig

from ..configuration.base_config import TercetConfig
from .architecture import Architecture, import_rope_theta, require_fields


class ModernBert(Architecture):
    model_type = "modernbert"
    family = "bert"
    same_fields = (
        *("num_hidden_layers", "intermediate_size", "norm_eps", "norm_bias", "attention_bias", "mlp_bias"),
        *("attention_dropout", "embedding_dropout", "classifier_dropout", "classifier_pooling"),
    )
    renamed_fields = {
        "lm_head_bias": "decoder_bias",
        "transform_bias": "classifier_bias",
        "activation_dropout": "mlp_dropout",
    }
    activation_field = "hidden_activation"
    fixed_fields = {
        "norm_placement": "pre",
        "position_encoding": "rotary",
        "feed_forward": "gated",
        "type_vocab_size": 0,
        "dropout": 0.0,
        "classifier_transform": True,
    }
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

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        head_dim = stock.hidden_size // stock.num_attention_heads
        require_fields(stock, classifier_activation=stock.hidden_activation, head_dim=head_dim)
        window_layers = [layer for layer, kind in enumerate(stock.layer_types) if kind == "sliding_attention"]
        return super().import_fields(stock) | {
            "rope_parameters": {"rope_theta": import_rope_theta(stock.rope_parameters["full_attention"])},
            "attention_pattern": "window" if window_layers else "full",
            "sliding_window": stock.local_attention // 2,
            "window_layers": window_layers,
            "window_rope_theta": import_rope_theta(stock.rope_parameters["sliding_attention"]),
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        theta = (ours.rope_parameters or {}).get("rope_theta", 10_000.0)
        return super().export_fields(ours) | {
            "classifier_activation": ours.hidden_act,
            "layer_types": ours.layer_types,
            "local_attention": 2 * (ours.sliding_window or 64),
            "rope_parameters": {
                "full_attention": {"rope_type": "default", "rope_theta": theta},
                "sliding_attention": {"rope_type": "default", "rope_theta": ours.window_rope_theta or theta},
            },
            "cls_token_id": ours.bos_token_id,
            "sep_token_id": ours.eos_token_id,
            "classifier_pooling": "mean" if ours.classifier_pooling == "mean" else "cls",
            "classifier_dropout": ours.classifier_dropout or 0.0,
            "embedding_dropout": ours.embedding_dropout or 0.0,
        }
