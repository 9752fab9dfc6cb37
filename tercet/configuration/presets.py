"""Lists the named model sizes. A preset sets only the shape; the config class or the recipe sets the rest."""

from typing import Any

from ..errors import check_choice

SIZES = ("tiny", "small", "base", "large")


def _one_stack(layers: int, width: int, heads: int, **fields: Any) -> dict[str, Any]:
    return {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads, **fields}


def _two_stacks(layers: int, width: int, heads: int, **fields: Any) -> dict[str, Any]:
    depths = {"encoder_layers": layers, "decoder_layers": layers}
    return {**depths, "hidden_size": width, "num_attention_heads": heads, **fields}


def _gpt3(layers: int, width: int, heads: int) -> dict[str, Any]:
    return _one_stack(layers, width, heads, max_position_embeddings=2048)


_ONE_STACK_SIZES = {
    "tiny": _one_stack(4, 128, 4),
    "small": _one_stack(6, 256, 4),
    "base": _one_stack(12, 768, 12),
    "large": _one_stack(24, 1024, 16),
}

PRESETS = {
    "seq2seq": {
        "tiny": _two_stacks(3, 128, 4),
        "small": _two_stacks(4, 256, 4),
        "base": _two_stacks(6, 512, 8),
        "large": _two_stacks(6, 1024, 16),
        "transformer-base": _two_stacks(6, 512, 8),
        "transformer-big": _two_stacks(6, 1024, 16, dropout=0.3),
    },
    "bert": {
        **_ONE_STACK_SIZES,
        "bert-base": _one_stack(12, 768, 12, max_position_embeddings=512),
        "bert-large": _one_stack(24, 1024, 16, max_position_embeddings=512),
    },
    "gpt": {
        **_ONE_STACK_SIZES,
        "gpt2": _one_stack(12, 768, 12, max_position_embeddings=1024),
        "gpt2-medium": _one_stack(24, 1024, 16, max_position_embeddings=1024),
        "gpt2-large": _one_stack(36, 1280, 20, max_position_embeddings=1024),
        "gpt2-xl": _one_stack(48, 1600, 25, max_position_embeddings=1024),
        "gpt3-small": _gpt3(12, 768, 12),
        "gpt3-medium": _gpt3(24, 1024, 16),
        "gpt3-large": _gpt3(24, 1536, 16),
        "gpt3-xl": _gpt3(24, 2048, 16),  # The paper's 24 heads do not divide 2,048; 16 keep its head width, 128.
        "gpt3-2.7b": _gpt3(32, 2560, 32),
        "gpt3-6.7b": _gpt3(32, 4096, 32),
        "gpt3-13b": _gpt3(40, 5120, 40),  # The paper's width is 5,140, but its 40 heads of 128 make 5,120.
        "gpt3-175b": _gpt3(96, 12288, 96),
    },
    "forecast": {**_ONE_STACK_SIZES, "tiny": _one_stack(2, 32, 2)},
}


def preset_fields(family: str, name: str) -> dict[str, Any]:
    check_choice(f"{family} preset", name, PRESETS[family])
    return dict(PRESETS[family][name])
