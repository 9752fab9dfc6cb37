"""Gives every config the names that the configs of BERT, GPT-2, Marian and BART have in transformers."""

import warnings
from functools import wraps
from typing import Any, ClassVar

from ..errors import TercetError

IGNORE_INDEX = -100  # the label that a loss leaves out, here as in transformers

STOCK_NAMES = {
    **{"n_embd": "hidden_size", "d_model": "hidden_size", "n_layer": "num_hidden_layers"},
    **dict.fromkeys(("n_head", "encoder_attention_heads", "decoder_attention_heads"), "num_attention_heads"),
    **dict.fromkeys(("n_inner", "encoder_ffn_dim", "decoder_ffn_dim"), "intermediate_size"),
    **{"n_positions": "max_position_embeddings", "decoder_vocab_size": "vocab_size", "init_std": "initializer_range"},
    **{"layer_norm_eps": "norm_eps", "layer_norm_epsilon": "norm_eps", "activation_function": "hidden_act"},
    **{"hidden_dropout_prob": "dropout", "resid_pdrop": "dropout", "embd_pdrop": "embedding_dropout"},
    **dict.fromkeys(("attention_probs_dropout_prob", "attn_pdrop"), "attention_dropout"),
    "scale_attn_weights": "scale_attention",
}
_DEPTHS = ("num_hidden_layers", "encoder_layers", "decoder_layers")


def own_names(values: dict[str, Any]) -> dict[str, Any]:
    """Replace each stock name with tercet's. Two names of one field must have the same value."""
    first_names: dict[str, str] = {}
    for name, value in values.items():
        if (name, value) != ("decoder_vocab_size", None):  # None means the encoder's size
            first = first_names.setdefault(STOCK_NAMES.get(name, name), name)
            if first != name and values[first] != value:
                raise TercetError(f"{first}={values[first]!r} and {name}={value!r} set the same field. Give one value.")
    return {field: values[name] for field, name in first_names.items()}


class StockNames:
    """Accepts the stock names in a config's constructor, as its attributes, and as overrides in `from_pretrained`."""

    fixed_fields: ClassVar[dict[str, Any]] = {  # the stock fields for which the block has only this one value
        **dict.fromkeys(("add_cross_attention", "scale_attn_by_inverse_layer_idx", "reorder_and_upcast_attn"), False),
        **{"is_decoder": False, "position_embedding_type": "absolute", "share_encoder_decoder_embeddings": True},
        **{"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0, "summary_type": "cls_index", "summary_use_proj": True},
        **{"summary_activation": None, "summary_proj_to_labels": True, "summary_first_dropout": 0.1},
    }

    def __init_subclass__(cls, **options: Any) -> None:
        has_own_init = "__init__" in vars(cls)
        super().__init_subclass__(**options)  # here transformers writes a new `__init__` for each subclass
        if not has_own_init:
            init = cls.__init__
            cls.__init__ = wraps(init)(lambda self, **values: init(self, **cls.own_fields(values)))  # type: ignore

    @classmethod
    def own_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Return `values` under tercet's names. Raises a `TercetError` for a value that no model can follow."""
        for name, value in values.items():
            if name in cls.fixed_fields and value != (only := cls.fixed_fields[name]):
                raise TercetError(f"A {cls.__name__} cannot have {name}={value!r}. It supports only {only!r}.")
            if name in _DEPTHS and not hasattr(cls, name):
                raise TercetError(f"A {cls.__name__} has one stack, and so no {name}. Set num_hidden_layers.")
        return own_names({name: value for name, value in values.items() if name not in cls.fixed_fields})

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read a config, and apply the overrides. In a config that tercet saved, a stock name never had an effect."""
        stock = {*STOCK_NAMES, *cls.fixed_fields, *(name for name in _DEPTHS if not hasattr(cls, name))}
        if "format_version" in config_dict and (stray := sorted(stock & config_dict.keys())):
            warnings.warn(f"The saved config has {', '.join(stray)}, which its model does not use.", stacklevel=1)
            config_dict = {name: value for name, value in config_dict.items() if name not in stray}
        related = {*stock, *STOCK_NAMES.values(), *_DEPTHS, "num_key_value_heads"}
        overrides = {name: kwargs.pop(name) for name in list(kwargs) if name in related}
        result = super().from_dict(config_dict, **kwargs)  # type: ignore[misc]
        (result[0] if isinstance(result, tuple) else result).update(overrides)
        return result

    @classmethod
    def from_json_file(cls, json_file: Any) -> Any:
        return cls.from_dict(cls._dict_from_json_file(json_file))  # type: ignore[attr-defined]

    def update(self, config_dict: dict[str, Any]) -> None:
        """Set several fields. As in the stock configs, the keys follow the heads, and `n_inner` follows `n_embd`."""
        fields = self.own_fields(config_dict)
        if "num_attention_heads" in fields and self.num_key_value_heads == self.num_attention_heads:
            fields.setdefault("num_key_value_heads", None)
        if "n_embd" in config_dict and self.intermediate_size == 4 * self.hidden_size:
            fields.setdefault("intermediate_size", None)
        for name, value in fields.items():
            super().__setattr__(name, value)
        if fields.get("num_key_value_heads", 0) is None:
            self.update({"num_key_value_heads": self.num_attention_heads})
        if fields.get("intermediate_size", 0) is None:
            self.update({"intermediate_size": 4 * self.hidden_size})

    def __setattr__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __getattr__(self, name: str) -> Any:
        if name in self.fixed_fields:
            return self.fixed_fields[name]
        if name not in STOCK_NAMES:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}.")
        return getattr(self, STOCK_NAMES[name])
