"""Maps Llama and its close variants, Qwen2 and Qwen3."""

import copy
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from ..configuration.base_config import ROPE_SCALING_FIELDS, TercetConfig
from .architecture import Architecture, import_head_dim, import_rope_theta

_SAME_FIELDS = ("num_hidden_layers", "intermediate_size", "num_key_value_heads", "head_dim", "attention_dropout")


class Llama(Architecture):
    """Maps Llama, of Touvron et al. (2023): RMSNorm, rotary positions, gated layers and grouped-query attention."""

    model_type = "llama"
    family = "gpt"
    same_fields: ClassVar[tuple[str, ...]] = (*_SAME_FIELDS, "attention_bias", "mlp_bias")
    renamed_fields = {"norm_eps": "rms_norm_eps"}
    fixed_fields = {"position_encoding": "rotary", "norm_type": "rmsnorm", "feed_forward": "gated", "dropout": 0.0}
    renames = (
        (r"^(?=embed_tokens\.|layers\.|norm\.)", "model."),
        (r"input_layernorm", "self_attn_norm"),
        (r"post_attention_layernorm", "mlp_norm"),
    )
    derived_weights = (r"inv_freq$",)

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        return super().import_fields(stock) | {
            "head_dim": import_head_dim(stock),
            "rope_parameters": _import_rope_parameters(stock.rope_parameters),
            "attention_dropout": stock.attention_dropout or 0.0,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        return super().export_fields(ours) | {"rope_parameters": copy.deepcopy(ours.rope_parameters)}


class Qwen2(Llama):
    """Maps Qwen2 and Qwen2.5, which are Llama with biases on the queries, keys and values."""

    model_type = "qwen2"
    takes_any_width = True
    same_fields = _SAME_FIELDS
    fixed_fields = Llama.fixed_fields | {
        "stock_model_type": model_type,
        "attention_bias": True,
        "attention_output_bias": False,
        "mlp_bias": False,
    }
    required_fields = {"use_sliding_window": False}


class Qwen3(Llama):
    """Maps Qwen3, which is Llama with normalized queries and keys."""

    model_type = "qwen3"
    takes_any_width = True
    same_fields = (*_SAME_FIELDS, "attention_bias")
    fixed_fields = Llama.fixed_fields | {"qk_norm": True, "mlp_bias": False}
    required_fields = {"use_sliding_window": False}


def _import_rope_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the base and the scaling of the rotary positions. Refuses partial ones, and a scaling that we lack."""
    is_known = parameters.get("rope_type") in ROPE_SCALING_FIELDS
    import_rope_theta(parameters | {"rope_type": "default"} if is_known else parameters)
    return {name: value for name, value in parameters.items() if name not in ("type", "partial_rotary_factor")}
