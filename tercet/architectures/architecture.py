"""Defines how one of transformers' architectures maps to tercet's block.

A "stock" model, config or weight is one of transformers' own, as opposed to tercet's.
"""

import re
from collections.abc import Container
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor
from transformers import CONFIG_MAPPING, PreTrainedConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig, choices
from ..configuration.family_configs import CONFIGS
from ..configuration.heads import Head, saved_head
from ..errors import TercetError

_ACTIVATION_ALIASES = {"swish": "silu", "gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "gelu_python": "gelu"}
# Every architecture has these fields under the same names as tercet.
_COMMON_FIELDS = (
    *("vocab_size", "hidden_size", "num_attention_heads", "max_position_embeddings", "tie_word_embeddings"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "id2label", "label2id", "problem_type"),
)
_IS_CAUSAL = {"bert": False, "gpt": True}  # an encoder-decoder is both, so no value fits it


class Architecture:
    """Describes the config and the weights of one stock architecture. Importing and exporting read the same tables."""

    model_type: ClassVar[str]  # as in config.json
    family: ClassVar[str]
    class_names: ClassVar[dict[Head, str]] = {}  # the stock classes whose names do not end in their head's suffix
    takes_any_width: ClassVar[bool] = False  # whether the width need not be a multiple of the number of heads

    same_fields: ClassVar[tuple[str, ...]] = ()  # the config fields that have one name on both sides
    renamed_fields: ClassVar[dict[str, str]] = {}  # the stock name of a field, by tercet's name
    activation_field: ClassVar[str] = "hidden_act"
    fixed_fields: ClassVar[dict[str, Any]] = {}  # tercet's fields for what the stock class always does
    required_fields: ClassVar[dict[str, Any]] = {}  # stock fields for which the block has only this one value

    # Pairs of a pattern and its replacement, applied in turn to a stock weight's name.
    # In the result, `a+b` stands for two of tercet's weights that the stock model stores as one.
    renames: ClassVar[tuple[tuple[str, str], ...]]
    derived_weights: ClassVar[tuple[str, ...]] = ()  # patterns of stock names that are computed, not learned
    transposed_weights: ClassVar[tuple[str, ...]] = ()  # patterns of tercet's names that the stock model transposes

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        """Return the fields of tercet's config. Raises a `TercetError` for an option that the block lacks."""
        require_fields(stock, **self.required_fields)
        fields = {name: getattr(stock, name) for name in (*_COMMON_FIELDS, *self.same_fields) if hasattr(stock, name)}
        fields |= {name: getattr(stock, stock_name) for name, stock_name in self.renamed_fields.items()}
        activation = getattr(stock, self.activation_field)
        fields["hidden_act"] = _ACTIVATION_ALIASES.get(activation, activation)
        if fields["hidden_act"] not in choices()["hidden_act"]:
            raise _cannot_represent(stock, self.activation_field)
        return fields | self.fixed_fields

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        """Return the fields of the nearest stock config. The caller imports that again to find what differs."""
        fields = {name: getattr(ours, name) for name in (*_COMMON_FIELDS, *self.same_fields)}
        fields |= {stock_name: getattr(ours, name) for name, stock_name in self.renamed_fields.items()}
        return fields | {self.activation_field: ours.hidden_act}

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        return CONFIGS[self.family](**self.import_fields(stock))

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return CONFIG_MAPPING[self.model_type](**self.export_fields(ours))

    def read_config(self, stock: PreTrainedConfig) -> TercetConfig:
        """Convert a stock config, after refusing the fields that transformers obeys in every architecture."""
        require_fields(stock, quantization_config=None, pruned_heads={})
        if getattr(stock, "is_heterogeneous", False):
            raise TercetError(f"tercet cannot represent a {stock.model_type} model with per_layer_config.")
        if getattr(stock, "is_causal", None) not in (None, _IS_CAUSAL.get(self.family)):
            raise _cannot_represent(stock, "is_causal")
        config = self.import_config(stock)
        facts = {name: getattr(stock, name, None) for name in getattr(stock, "tercet_facts", ())}
        config.update(_facts_among(facts, config))
        if self.family != "bert":  # with these fields, transformers' cache forgets old tokens
            require_fields(stock, sliding_window=None, attention_chunk_size=None)
        return config

    def head(self, class_names: list[str] | None) -> Head:
        """Return the head of a stock model, from the `architectures` in its config."""
        for head, class_name in self.class_names.items():
            if class_names and class_names[0] == class_name:
                return head
        return saved_head(class_names, self.family)

    def stock_class(self, head: Head) -> type[PreTrainedModel]:
        """Return transformers' class of this architecture with `head`."""
        prefix = CONFIG_MAPPING[self.model_type].__name__.removesuffix("Config")
        class_name = self.class_names.get(head, prefix + head.suffix)
        if not hasattr(transformers, class_name):
            raise TercetError(f"In transformers, {self.model_type} has no head {head.suffix}.")
        return getattr(transformers, class_name)

    def build_stock(self, ours: TercetConfig, head: Head) -> PreTrainedModel:
        """Return a stock model with room for the weights of tercet's model."""
        return self.stock_class(head)(self.export_config(ours))

    def our_names(self, stock_name: str, all_names: Container[str] = ()) -> list[str]:
        """Return tercet's names of the weights that a stock weight holds, in order. An unknown name is kept."""
        if _matches(self.derived_weights, stock_name):
            return []
        # Llama and Qwen call two heads `score`. The one for tokens has a bias, and is tercet's `classifier`.
        name = re.sub(r"^score\.", "classifier.", stock_name) if "score.bias" in all_names else stock_name
        for pattern, replacement in self.renames:
            name = re.sub(pattern, replacement, name)
        fused = re.search(r"\w+(\+\w+)+", name)
        if fused is None:
            return [name]
        return [name.replace(fused[0], piece) for piece in fused[0].split("+")]

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Rename, transpose and split the stock weights into tercet's. `config` is the imported config."""
        weights: dict[str, Tensor] = {}
        origins: dict[str, str] = {}
        for stock_name, tensor in stock_weights.items():
            names = self.our_names(stock_name, stock_weights)
            if not names:
                continue
            if _matches(self.transposed_weights, names[0]):
                tensor = tensor.T
            for name, piece in zip(names, tensor.chunk(len(names)), strict=True):
                if name in weights and not torch.equal(weights[name], piece):
                    raise TercetError(
                        f"tercet stores {origins[name]} and {stock_name} as one shared weight, but their values "
                        "differ in this checkpoint. Load it with transformers instead."
                    )
                weights[name] = piece
                origins[name] = stock_name
        return weights

    @torch.no_grad()
    def export_weights(self, weights: dict[str, Tensor], stock: PreTrainedModel) -> None:
        """Copy tercet's weights into a stock model. A bias that tercet's model lacks becomes zero."""
        unused = set(weights)
        targets = stock.state_dict()
        for stock_name, target in targets.items():
            names = self.our_names(stock_name, targets)
            if not names:
                continue
            unused -= set(names)
            if names[0] not in weights and names[0].endswith(".bias"):
                target.zero_()
                continue
            joined = torch.cat([weights[name] for name in names])
            target.copy_(joined.T if _matches(self.transposed_weights, names[0]) else joined)
        if lost := sorted(name for name in unused if weights[name].any()):
            raise TercetError(
                f"In transformers, {self.model_type} has no place for {lost[0]}. See the config's *_bias fields."
            )


def keep_facts(ours: TercetConfig, stock: PreTrainedConfig) -> None:
    """Record in a stock config what training has saved about the model, so that tercet reads its inputs as before."""
    if facts := _facts_among(ours.to_dict(), ours):
        stock.update(facts | {"tercet_facts": sorted(facts)})


def _facts_among(values: dict[str, Any], config: TercetConfig) -> dict[str, Any]:
    """Return the trained length, and the values that a task has added to the fields of a config."""
    others = {*type(config)().to_dict(), "auto_map", "custom_pipelines"} - {"trained_length"}
    return {name: value for name, value in values.items() if name not in others and value is not None}


def _matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns)


def require_fields(stock: PreTrainedConfig, **expected: Any) -> None:
    """Refuse a stock config whose fields do not have the `expected` values."""
    for name, value in expected.items():
        actual = getattr(stock, name, value)
        both_empty = not actual and not value  # such as None and {}
        if actual != value and not both_empty:
            raise _cannot_represent(stock, name)


def _cannot_represent(stock: PreTrainedConfig, field: str) -> TercetError:
    return TercetError(f"tercet cannot represent a {stock.model_type} model with {field}={getattr(stock, field)!r}.")


def import_head_dim(stock: PreTrainedConfig) -> int | None:
    """Return the width of a head, or None if it is the usual one, the model's width divided by the heads."""
    head_dim = getattr(stock, "head_dim", None)
    return head_dim if head_dim and head_dim * stock.num_attention_heads != stock.hidden_size else None


def import_rope_theta(rope_parameters: dict[str, Any]) -> float:
    """Return the base of the rotary positions. Refuses scaled or partial rotary positions."""
    for name, value in (("rope_type", "default"), ("partial_rotary_factor", 1.0)):
        if rope_parameters.get(name, value) != value:
            raise TercetError(f"tercet cannot represent rotary positions with {name}={rope_parameters[name]!r}.")
    return rope_parameters["rope_theta"]
