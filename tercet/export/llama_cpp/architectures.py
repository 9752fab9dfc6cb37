"""Finds the architecture of llama.cpp that computes a GPT, and gives the model's settings and weights its names.

llama.cpp takes the activation from the architecture's name and ignores `hidden_act`. A `fast` GPT that was written
as `qwen3` would load, and then run with SiLU.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...configuration.base_config import TercetConfig
from ...errors import TercetError
from ...modeling.layers.position_embeddings import scaled_rates

Metadata = dict[str, Any]  # the keys and values of a GGUF file

_FIXED_RATES = ("default", "linear", "llama3")  # the rotary positions that a table of rates describes
_ALWAYS = {
    "norm_placement": "pre",
    "attention_pattern": "full",
    "scale_attention": True,
    "embedding_norm": False,
    "scale_embedding": False,
}
_ROTARY = {**_ALWAYS, "position_encoding": "rotary", "norm_type": "rmsnorm"}
_LEARNED = {**_ALWAYS, "position_encoding": "learned", "norm_type": "layernorm"}
_SWIGLU = {"feed_forward": "gated", "hidden_act": "silu"}
_SQUARED_RELU = {"feed_forward": "plain", "hidden_act": "relu2"}
_QKV = ("attn_q", "attn_k", "attn_v")

# xIELU is αp·x² + β·x above zero, and αn·(eˣ − 1 − x) + β·x below. With αp = 1 and αn = β = 0 that is max(x, 0)².
# llama.cpp applies softplus to the stored values of αp and αn.
_XIELU_AS_SQUARED_RELU = {"alpha_p": math.log(math.e - 1), "alpha_n": -1000.0, "beta": 0.0, "eps": 0.0}

_NAMES = {
    "embed_tokens": "token_embd",
    "embed_positions": "position_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "self_attn_norm": "attn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "q_norm": "attn_q_norm",
    "k_norm": "attn_k_norm",
    "mlp_norm": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
}


@dataclass(frozen=True)
class GgufArchitecture:
    """Describes one of the models that are built into llama.cpp."""

    name: str
    fields: dict[str, Any]  # the values of tercet's config that the architecture computes
    biases: tuple[str, ...]  # the layers that may have a bias
    rotates_neighbours: bool = False  # whether a rotary pair is (x[2i], x[2i + 1]), and not (x[i], x[i + d/2])
    can_tie_embeddings: bool = True
    takes_any_head_dim: bool = True  # or else the heads together must be as wide as the model
    layer_settings: Metadata = field(default_factory=dict)  # stored once for each layer


ARCHITECTURES = (
    GgufArchitecture(
        "llama",
        {**_ROTARY, **_SWIGLU, "qk_norm": False},
        (*_QKV, "attn_output", "ffn_gate", "ffn_up", "ffn_down"),
        rotates_neighbours=True,
    ),
    GgufArchitecture(
        "qwen2", {**_ROTARY, **_SWIGLU, "qk_norm": False, "rope_type": "default"}, _QKV, takes_any_head_dim=False
    ),
    GgufArchitecture("qwen3", {**_ROTARY, **_SWIGLU, "qk_norm": True, "rope_type": "default"}, ()),
    GgufArchitecture(
        "apertus",
        {**_ROTARY, **_SQUARED_RELU, "qk_norm": True},
        (),
        can_tie_embeddings=False,
        layer_settings={f"xielu.{name}": value for name, value in _XIELU_AS_SQUARED_RELU.items()},
    ),
    GgufArchitecture("arcee", {**_ROTARY, **_SQUARED_RELU, "qk_norm": False}, (), rotates_neighbours=True),
    GgufArchitecture(
        "gpt2",
        {**_LEARNED, "feed_forward": "plain", "hidden_act": "gelu_new", "qk_norm": False},
        (*_QKV, "attn_output", "ffn_up", "ffn_down", "attn_norm", "ffn_norm", "output_norm"),
        takes_any_head_dim=False,
    ),
)


def find_architecture(model: PreTrainedModel) -> GgufArchitecture:
    """Return the architecture that computes `model`. If there is none, say what the nearest one lacks."""
    config = model.config
    weights = model.state_dict()
    biased = {name.split(".")[-2] for name, tensor in weights.items() if name.endswith(".bias") and tensor.any()}
    has_own_head_dim = config.head_dim * config.num_attention_heads != config.hidden_size

    def lacks(architecture: GgufArchitecture) -> list[str]:
        fields = [name for name, value in architecture.fields.items() if getattr(config, name) != value]
        if has_own_head_dim and not architecture.takes_any_head_dim:
            fields.append("head_dim")
        if config.rope_type not in _FIXED_RATES and "rope_type" not in fields:
            fields.append("rope_type")
        lacking = [f"{name}={getattr(config, name)!r}" for name in fields]
        if layers := sorted(layer for layer in biased if _NAMES.get(layer) not in architecture.biases):
            lacking.append(f"a bias in {' and '.join(layers)}")
        return lacking

    source = config.stock_model_type
    nearest = min(ARCHITECTURES, key=lambda architecture: (len(lacks(architecture)), architecture.name != source))
    if lacking := ", ".join(lacks(nearest)):
        raise TercetError(f"No model in llama.cpp has this architecture. The nearest, {nearest.name}, lacks {lacking}.")
    return nearest


def model_metadata(config: TercetConfig, architecture: GgufArchitecture) -> Metadata:
    """Return the keys that tell llama.cpp the model's shape."""
    epsilon = "layer_norm_rms_epsilon" if config.norm_type == "rmsnorm" else "layer_norm_epsilon"
    settings: Metadata = {
        "vocab_size": config.vocab_size,
        "context_length": config.max_position_embeddings,
        "block_count": config.num_hidden_layers,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        f"attention.{epsilon}": float(config.norm_eps),
    }
    if config.position_encoding == "rotary":
        assert config.rope_parameters is not None
        settings["rope.dimension_count"] = config.head_dim
        settings["rope.freq_base"] = float(config.rope_parameters["rope_theta"])
    return {
        "general.architecture": architecture.name,
        **{f"{architecture.name}.{key}": value for key, value in settings.items()},
        **{key: [value] * config.num_hidden_layers for key, value in architecture.layer_settings.items()},
    }


def model_tensors(model: PreTrainedModel, architecture: GgufArchitecture) -> dict[str, Tensor]:
    """Return the model's weights, with the names and in the layout that llama.cpp expects."""
    config = model.config
    tensors = {
        _tensor_name(name): tensor
        for name, tensor in model.state_dict().items()
        if tensor.any() or not name.endswith(".bias")
    }
    if config.tie_word_embeddings and architecture.can_tie_embeddings:
        del tensors["output.weight"]
    if architecture.rotates_neighbours:
        for name in [name for name in tensors if re.search(r"\.attn_[qk]\.", name)]:
            halves = tensors[name].unflatten(0, (-1, 2, config.head_dim // 2))  # (heads, 2, d/2, …)
            tensors[name] = halves.transpose(1, 2).flatten(0, 2)
    if config.position_encoding == "rotary" and config.rope_type != "default":
        rates = config.rope_parameters["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        tensors["rope_freqs.weight"] = rates / scaled_rates(config)[0]  # divisors of the rates
    return _as_gpt2(tensors, config) if architecture.name == "gpt2" else tensors


def _tensor_name(name: str) -> str:
    """Rename a weight: `model.layers.3.self_attn.q_proj.bias` becomes `blk.3.attn_q.bias`."""
    *_, layer, kind = name.split(".")
    block = re.search(r"\.layers\.(\d+)\.", name)
    prefix = f"blk.{block[1]}." if block else ""
    return f"{prefix}{_NAMES[layer]}.{kind}"


def _as_gpt2(tensors: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
    """Give every layer a bias, join the three projections of attention, and start the position table at 0."""
    zero_biases = {
        name.replace(".weight", ".bias"): torch.zeros(len(tensor))
        for name, tensor in tensors.items()
        if name.startswith(("blk.", "output_norm."))
    }
    tensors = zero_biases | tensors
    for block in range(config.num_hidden_layers):
        for kind in ("weight", "bias"):
            parts = [tensors.pop(f"blk.{block}.{layer}.{kind}") for layer in _QKV]
            tensors[f"blk.{block}.attn_qkv.{kind}"] = torch.cat(parts)
    tensors["position_embd.weight"] = tensors["position_embd.weight"][config.position_offset :]
    return tensors
