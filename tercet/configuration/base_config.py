"""Defines the config fields that all model families share, and checks their values."""

import sys
from typing import TYPE_CHECKING, Any, ClassVar, Self

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from ..errors import TercetError, check_choice
from ..hub.private_uploads import PrivateUploads
from .parts import BUILT_IN, REGISTERED
from .stock_names import StockNames

FORMAT_VERSION = 1

_LORA_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
_FIXED_CHOICES = {"norm_placement": ("pre", "post"), "hidden_act": ("relu", "relu2", "gelu", "gelu_new", "silu")}
# The `rope_parameters` that each `rope_type` needs beside `rope_theta`.
ROPE_SCALING_FIELDS = {
    "default": (),
    **dict.fromkeys(("linear", "dynamic"), ("factor",)),
    "yarn": ("factor", "original_max_position_embeddings"),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}


def choices() -> dict[str, tuple[str, ...]]:
    """Return the allowed values of each field that takes a name, including the parts that users have registered."""
    return _FIXED_CHOICES | {field: (*names, *REGISTERED[field]) for field, names in BUILT_IN.items()}


def one_stack(layers: int, width: int, heads: int, **fields: Any) -> dict[str, Any]:
    """Return a preset. It sets only the shape; the config class or the recipe sets the rest."""
    return {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads, **fields}


class _HeadDim:
    """Stores `head_dim` only if it is given. Otherwise it follows the width and the heads, also when those change."""

    def __get__(self, config: Any, owner: type) -> int | None:
        if config is None:  # the field's default
            return None
        return vars(config).get("head_dim", config.hidden_size // config.num_attention_heads)

    def __set__(self, config: Any, value: int | None) -> None:
        if value is None:
            vars(config).pop("head_dim", None)
        else:
            vars(config)["head_dim"] = value


@strict
class TercetConfig(StockNames, PrivateUploads, PreTrainedConfig):
    """Holds the fields that all families share. `docs/models.md` describes every field."""

    family: ClassVar[str] = ""
    presets = {
        "tiny": one_stack(4, 128, 4),
        "small": one_stack(6, 256, 4),
        "base": one_stack(12, 768, 12),
        "large": one_stack(24, 1024, 16),
    }
    other_sizes: ClassVar[tuple[str, ...]] = ("head_dim", "lsh_rounds", "lsh_chunk_length", "lsh_buckets")
    keys_to_ignore_at_inference = ["cache", "past_key_values"]

    format_version: int = FORMAT_VERSION

    vocab_size: int = 32000
    hidden_size: int = 512
    num_attention_heads: int = 8
    num_key_value_heads: int | None = None
    if TYPE_CHECKING:
        head_dim: int
    else:
        head_dim: int | None = _HeadDim()
    intermediate_size: int | None = None
    max_position_embeddings: int = 512
    trained_length: int | None = None

    position_encoding: str = "sinusoidal"
    position_offset: int = 0
    rope_parameters: dict | None = None
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128

    attention_pattern: str = "full"
    sliding_window: int | None = None
    window_layers: list[int] | None = None
    window_rope_theta: float | int | None = None
    global_tokens: int = 0
    lsh_rounds: int = 2
    lsh_chunk_length: int = 64
    lsh_buckets: int | None = None
    qk_norm: bool = False
    scale_attention: bool = True
    attention_bias: bool = True
    attention_output_bias: bool = True

    feed_forward: str = "plain"
    hidden_act: str = "relu"
    mlp_bias: bool = True

    norm_placement: str = "post"
    norm_type: str = "layernorm"
    norm_eps: float = 1e-5
    norm_bias: bool = True

    embedding_norm: bool = False
    scale_embedding: bool = False
    tie_word_embeddings: bool = True
    lm_head_bias: bool = False

    dropout: float | int = 0.1
    embedding_dropout: float | int | None = None
    attention_dropout: float | int = 0.0
    activation_dropout: float | int = 0.0

    initializer_range: float = 0.02
    scale_residual_init: bool = False
    zero_residual_init: bool = False
    neighbour_init: bool = False

    ngram_shape: list[int] | None = None
    part_files: dict | None = None
    stock_model_type: str | None = None

    use_cache: bool = True
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.migrate()
        self.check()

    def migrate(self) -> None:
        """Refuse a config of a later format. Format 1 needs no change: an added field's default changes no model."""
        if self.format_version > FORMAT_VERSION:
            raise TercetError(
                f"This model has format_version {self.format_version}, and this tercet reads up to {FORMAT_VERSION}. "
                "Upgrade tercet."
            )

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Make the config of a named size or of a published model.

        Args:
            name: A size (`tiny`, `small`, `base`, `large`) or a published model, such as `bert-base` or `gpt2-xl`.
            **overrides: Config fields that replace the preset's values.

        Returns:
            The config.

        Example:
            >>> config = tercet.TercetBertConfig.from_preset("tiny", num_hidden_layers=13)
        """
        return cls(**cls.preset_fields(name) | cls.own_fields(overrides))

    @classmethod
    def preset_fields(cls, name: str) -> dict[str, Any]:
        check_choice(f"{cls.family} preset", name, cls.presets)
        return dict(cls.presets[name])

    @property
    def rope_type(self) -> str:
        """Return how the rotary positions are scaled. `default` means not at all."""
        return (self.rope_parameters or {}).get("rope_type", "default")

    @property
    def input_length(self) -> int:
        """Return the length that the model was trained on, or else the size of its position table."""
        return self.trained_length or self.max_position_embeddings

    @property
    def layer_types(self) -> list[str]:
        """Tell transformers' caches which layers may drop old keys. Otherwise all layers obey `sliding_window`.

        No layer of an encoder-decoder may, because `generate()` builds the cross attention cache from this list too.
        """
        return [
            "sliding_attention" if self.window_of(layer) and not self.is_encoder_decoder else "full_attention"
            for layer in range(self.num_hidden_layers)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Also tell PEFT, if it is loaded, which layers get adapters. PEFT calls this just before it looks them up."""
        if table := getattr(sys.modules.get("peft.utils"), "TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING", None):
            table.setdefault(self.model_type, _LORA_TARGETS)
        return super().to_dict()

    def for_embeddings(self) -> Self:
        """Return the config for building the embeddings. Its `hidden_size` is their width."""
        return self

    def pattern_of(self, layer: int) -> str:
        """Return the name of a layer's attention pattern."""
        return self.attention_pattern if self.window_layers is None or layer in self.window_layers else "full"

    def window_of(self, layer: int) -> int | None:
        """Return the window size of a layer's self-attention, or None if the layer has no window."""
        return self.sliding_window if self.pattern_of(layer) == "window" else None

    def check(self) -> None:
        """Raise a `TercetError` if no model can be built. Each model calls this again, since fields can change."""
        for name, allowed in choices().items():
            # A part that was saved with the model is looked up later, when the model is built.
            is_saved_part = name in BUILT_IN and getattr(self, name) in (self.part_files or {})
            if not is_saved_part:
                check_choice(name, getattr(self, name), allowed)
        self._check_ranges()
        if "head_dim" not in vars(self):
            self._check_multiple("hidden_size", "num_attention_heads")
        self._check_multiple("num_attention_heads", "num_key_value_heads")
        if self.scale_residual_init and self.zero_residual_init:
            raise TercetError("scale_residual_init and zero_residual_init cannot both be true. Set one to false.")
        self._check_pattern()
        if self.position_encoding == "rotary":
            self._check_rotary()
        if self.position_encoding == "relative":
            self._check_relative()

    def _check_rotary(self) -> None:
        self.standardize_rope_params()  # which an override in `from_pretrained` has skipped
        check_choice("rope_type", self.rope_type, ROPE_SCALING_FIELDS)
        parameters = self.rope_parameters or {}
        for name in ("rope_theta", *ROPE_SCALING_FIELDS[self.rope_type]):
            if not isinstance(parameters.get(name), int | float) or parameters[name] <= 0:
                raise TercetError(f"rope_type {self.rope_type!r} needs a positive {name} in rope_parameters.")
        if parameters.get("partial_rotary_factor", 1) != 1:
            raise TercetError("Rotary positions turn whole heads. Remove partial_rotary_factor from rope_parameters.")
        if self.rope_type == "llama3" and parameters["high_freq_factor"] <= parameters["low_freq_factor"]:
            raise TercetError("In rope_parameters, high_freq_factor must be larger than low_freq_factor.")
        if self.head_dim % 2:
            divided = f"hidden_size ({self.hidden_size}) divided by num_attention_heads ({self.num_attention_heads})"
            origin = "head_dim" if "head_dim" in vars(self) else divided
            raise TercetError(f"Rotary positions need heads of even width, but {origin} is {self.head_dim}.")

    def _check_relative(self) -> None:
        if self.attention_pattern not in ("full", "window"):
            raise TercetError(
                f"position_encoding 'relative' adds to the attention scores, and attention_pattern "
                f"{self.attention_pattern!r} computes its own. Use the pattern 'full' or 'window', or other positions."
            )
        buckets = self.relative_attention_num_buckets
        if buckets < 4 or self.relative_attention_max_distance <= buckets // 2:
            raise TercetError(
                f"relative_attention_num_buckets ({buckets}) must be at least 4, and relative_attention_max_distance "
                f"({self.relative_attention_max_distance}) must be more than half of it."
            )

    def _check_ranges(self) -> None:
        for name, value in vars(self).items():
            is_size = name.endswith(("_size", "_heads", "_layers", "_embeddings")) and "type_vocab" not in name
            least = 0 if name == "num_hidden_layers" and self.ngram_shape else 1  # the n-gram part may be alone
            if (is_size or name in self.other_sizes) and type(value) is int and value < least:
                raise TercetError(f"{name} must be at least {least}, not {value}.")
            if name.endswith("dropout") and value is not None and not 0 <= value < 1:
                raise TercetError(f"{name} must be at least 0 and below 1, not {value}.")

    def _check_multiple(self, name: str, divisor_name: str) -> None:
        value, divisor = getattr(self, name), getattr(self, divisor_name)
        if value % divisor:
            raise TercetError(f"{name} ({value}) is not a multiple of {divisor_name} ({divisor}).")

    def _check_pattern(self) -> None:
        pattern = self.attention_pattern
        if pattern == "window" and (self.sliding_window or 0) < 2:
            raise TercetError(f"attention_pattern 'window' needs sliding_window ≥ 2, not {self.sliding_window}.")
        if self.global_tokens < 0 or (self.global_tokens and pattern != "window"):
            raise TercetError(
                f"global_tokens is {self.global_tokens}. Set it to 0, or use a positive number together with "
                "attention_pattern 'window'."
            )
        if pattern == "lsh" and self.num_key_value_heads != self.num_attention_heads:
            raise TercetError("attention_pattern 'lsh' uses the queries as keys. Leave num_key_value_heads unset.")
