"""What the three families share: the size of the block and the names of its parts."""

from typing import Any, ClassVar, Self

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from ..errors import TercetError, check_choice
from .plugins import BUILT_IN, REGISTERED
from .presets import preset_fields

FORMAT_VERSION = 1

_CHOICES = {
    "norm_placement": ("pre", "post"),
    "norm_type": ("layernorm", "rmsnorm"),
    "hidden_act": ("relu", "relu2", "gelu", "gelu_new", "silu"),
}


def choices() -> dict[str, tuple[str, ...]]:
    """Of each field that names a part, with those that users have registered."""
    return _CHOICES | {field: (*names, *REGISTERED[field]) for field, names in BUILT_IN.items()}


@strict
class TercetConfig(PreTrainedConfig):
    """The base of the three configs. `docs/models.md` describes every field."""

    family: ClassVar[str] = ""
    keys_to_ignore_at_inference = ["cache", "past_key_values"]

    format_version: int = FORMAT_VERSION

    vocab_size: int = 32000
    hidden_size: int = 512
    num_attention_heads: int = 8
    num_key_value_heads: int | None = None
    intermediate_size: int | None = None
    max_position_embeddings: int = 512
    trained_length: int | None = None

    position_encoding: str = "sinusoidal"
    position_offset: int = 0
    rope_parameters: dict | None = None

    attention_pattern: str = "full"
    sliding_window: int | None = None
    window_layers: list[int] | None = None
    window_rope_theta: float | int | None = None
    global_tokens: int = 0
    lsh_rounds: int = 2
    lsh_chunk_length: int = 64
    lsh_buckets: int | None = None
    qk_norm: bool = False
    attention_bias: bool = True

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

    part_files: dict | None = None

    use_cache: bool = True
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.intermediate_size is None:
            self.intermediate_size = 4 * self.hidden_size
        if self.num_key_value_heads is None:
            self.num_key_value_heads = self.num_attention_heads
        super().__post_init__(**kwargs)
        self.check()

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The config of a size (`tiny` to `large`) or of a published model (`bert-base`, `gpt2-xl` …)."""
        return cls(**(preset_fields(cls.family, name) | overrides))

    @property
    def head_dim(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def input_length(self) -> int:
        """The longest input that the model is known to read well."""
        return self.trained_length or self.max_position_embeddings

    @property
    def layer_types(self) -> list[str]:
        """Tells transformers' caches which layers may forget. Without it they would obey any `sliding_window`.

        In an encoder-decoder none may: `generate()` builds the cache of cross attention from the same list.
        """
        forgets = (self.window_of(layer) and not self.is_encoder_decoder for layer in range(self.num_hidden_layers))
        return ["sliding_attention" if sliding else "full_attention" for sliding in forgets]

    def pattern_of(self, layer: int) -> str:
        return self.attention_pattern if self.window_layers is None or layer in self.window_layers else "full"

    def window_of(self, layer: int) -> int | None:
        """The window of a layer's self-attention, or None where it has none."""
        return self.sliding_window if self.pattern_of(layer) == "window" else None

    def check(self) -> None:
        """Refuse what cannot be built. Models call it again, since `from_pretrained` overrides fields afterwards."""
        if self.format_version > FORMAT_VERSION:
            raise TercetError(
                f"This model has format_version {self.format_version}, and this tercet reads up to {FORMAT_VERSION}. "
                "Upgrade tercet."
            )
        for name, known in choices().items():  # a saved model's own part is looked for when the model is built
            if name not in BUILT_IN or getattr(self, name) not in (self.part_files or {}):
                check_choice(name, getattr(self, name), known)
        for name, value in vars(self).items():
            is_size = name.endswith(("_size", "_heads", "_layers", "_embeddings")) and name != "type_vocab_size"
            is_size = is_size or name.startswith("lsh_") or name in ("context_length", "patch_length", "horizon")
            if is_size and type(value) is int and value < 1:
                raise TercetError(f"{name} must be at least 1, not {value}.")
            if name.endswith("dropout") and value is not None and not 0 <= value < 1:
                raise TercetError(f"{name} must be at least 0 and below 1, not {value}.")
        for whole, part in (("hidden_size", "num_attention_heads"), ("num_attention_heads", "num_key_value_heads")):
            if getattr(self, whole) % getattr(self, part):
                raise TercetError(
                    f"{whole} ({getattr(self, whole)}) is not a multiple of {part} ({getattr(self, part)})."
                )
        if self.scale_residual_init and self.zero_residual_init:
            raise TercetError("scale_residual_init and zero_residual_init exclude each other. Set one to false.")
        self._check_pattern()
        if self.position_encoding == "rotary":
            check_choice("rope_type", (self.rope_parameters or {}).get("rope_type", "default"), ("default",))
            if self.head_dim % 2:
                raise TercetError(
                    f"Rotary positions need heads of even width, but hidden_size ({self.hidden_size}) over "
                    f"num_attention_heads ({self.num_attention_heads}) is {self.head_dim}."
                )

    def _check_pattern(self) -> None:
        pattern = self.attention_pattern
        if pattern == "window" and (self.sliding_window or 0) < 2:
            raise TercetError(f"attention_pattern 'window' needs sliding_window ≥ 2, not {self.sliding_window}.")
        if self.global_tokens < 0 or (self.global_tokens and pattern != "window"):
            raise TercetError(f"global_tokens must be 0, or more under the pattern 'window', not {self.global_tokens}.")
        if pattern == "lsh" and self.family == "gpt":
            raise TercetError(
                "attention_pattern 'lsh' cannot be causal: sorting into buckets lets later tokens change earlier "
                "outputs. Give a GPT the pattern 'window'."
            )
        if pattern == "lsh" and self.num_key_value_heads != self.num_attention_heads:
            raise TercetError(
                "Under attention_pattern 'lsh' the keys are the queries. Leave num_key_value_heads unset."
            )
