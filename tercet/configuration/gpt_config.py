"""Defines the config and the named sizes of a decoder."""

from functools import partial
from typing import ClassVar

from huggingface_hub.dataclasses import strict

from ..errors import TercetError
from .base_config import TercetConfig, one_stack

_gpt2 = partial(one_stack, max_position_embeddings=1024)
_gpt3 = partial(one_stack, max_position_embeddings=2048)


@strict
class TercetGPTConfig(TercetConfig):
    """Configures a decoder. The defaults give the smallest GPT-2 (Radford et al. 2019).

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetGPTConfig(num_hidden_layers=4, position_encoding="rotary")
    """

    model_type = "tercet_gpt"
    family: ClassVar[str] = "gpt"
    presets = TercetConfig.presets | {
        "gpt2": _gpt2(12, 768, 12),
        "gpt2-medium": _gpt2(24, 1024, 16),
        "gpt2-large": _gpt2(36, 1280, 20),
        "gpt2-xl": _gpt2(48, 1600, 25),
        "gpt3-small": _gpt3(12, 768, 12),
        "gpt3-medium": _gpt3(24, 1024, 16),
        "gpt3-large": _gpt3(24, 1536, 16),
        "gpt3-xl": _gpt3(24, 2048, 16),  # The paper's 24 heads do not divide 2,048; 16 keep its head width, 128.
        "gpt3-2.7b": _gpt3(32, 2560, 32),
        "gpt3-6.7b": _gpt3(32, 4096, 32),
        "gpt3-13b": _gpt3(40, 5120, 40),  # The paper's width is 5,140, but its 40 heads of 128 make 5,120.
        "gpt3-175b": _gpt3(96, 12288, 96),
    }
    fixed_fields = TercetConfig.fixed_fields | {"is_decoder": True}

    vocab_size: int = 50257
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    max_position_embeddings: int = 1024
    position_encoding: str = "learned"
    hidden_act: str = "gelu_new"
    norm_placement: str = "pre"
    attention_dropout: float | int = 0.1
    scale_residual_init: bool = True
    classifier_dropout: float | int | None = None

    @property
    def embd_pdrop(self) -> float:
        """Return the dropout on the embeddings as a number, as `GPT2Config` does."""
        return self.dropout if self.embedding_dropout is None else self.embedding_dropout

    def check(self) -> None:
        super().check()
        if self.attention_pattern == "lsh":
            raise TercetError(
                "attention_pattern 'lsh' cannot be causal: sorting into buckets lets later tokens change earlier "
                "outputs. For a GPT, use attention_pattern 'window'."
            )
