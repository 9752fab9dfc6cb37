"""Qwen3, which is Llama with normalized queries and keys.

Qwen2 and Qwen2.5, which are Llama with biases on the queries, keys and values.

Llama, of Touvron et al. (2023): RMSNorm, rotary positions, gated layers and grouped-query attention.

MERGED: rewrite this docstring as one idea.
"""

import copy
from typing import Any

from transformers import LlamaConfig, PreTrainedConfig, Qwen2Config, Qwen3Config

from ..configuration.base_config import TercetConfig
from ..configuration.gpt_config import TercetGPTConfig
from .architecture import (
    Architecture,
    import_activation,
    import_head_dim,
    import_rope_parameters,
    require_fields,
    same_fields,
)

_SAME_FIELDS = ("num_hidden_layers", "intermediate_size", "num_key_value_heads", "attention_bias")


class Llama(Architecture):
    model_type = "llama"
    family = "gpt"
    class_prefix = "Llama"
    renames = (
        (r"^(?=embed_tokens\.|layers\.|norm\.)", "model."),
        (r"input_layernorm", "self_attn_norm"),
        (r"post_attention_layernorm", "mlp_norm"),
    )
    derived_weights = (r"inv_freq$",)

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        return TercetGPTConfig(**self.import_fields(stock))

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return LlamaConfig(**self.export_fields(ours), mlp_bias=ours.mlp_bias)

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        """Return the fields of tercet's config that Llama and its variants share."""
        return same_fields(stock, *_SAME_FIELDS) | {
            "head_dim": import_head_dim(stock),
            "mlp_bias": getattr(stock, "mlp_bias", False),
            "position_encoding": "rotary",
            "rope_parameters": import_rope_parameters(stock.rope_parameters),
            "norm_type": "rmsnorm",
            "norm_eps": stock.rms_norm_eps,
            "feed_forward": "gated",
            "hidden_act": import_activation(stock, "hidden_act"),
            "dropout": 0.0,
            "attention_dropout": stock.attention_dropout or 0.0,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        """Return the fields of the stock config that Llama and its variants share."""
        return same_fields(ours, *_SAME_FIELDS, "head_dim", "hidden_act", "attention_dropout") | {
            "rms_norm_eps": ours.norm_eps,
            "rope_parameters": copy.deepcopy(ours.rope_parameters),
        }


class Qwen2(Llama):
    model_type = "qwen2"
    class_prefix = "Qwen2"
    takes_any_width = True

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, use_sliding_window=False)
        biases = {"attention_bias": True, "attention_output_bias": False}
        return TercetGPTConfig(**self.import_fields(stock) | biases, stock_model_type=self.model_type)

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        fields = self.export_fields(ours)
        del fields["attention_bias"]
        return Qwen2Config(**fields)


class Qwen3(Llama):
    model_type = "qwen3"
    class_prefix = "Qwen3"
    takes_any_width = True

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, use_sliding_window=False)
        return TercetGPTConfig(**self.import_fields(stock), qk_norm=True)

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return Qwen3Config(**self.export_fields(ours))
