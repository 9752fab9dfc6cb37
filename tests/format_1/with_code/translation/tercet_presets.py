"""Named sizes. A preset gives a model's shape; its parts come from the config class or from the recipe."""

from typing import Any

from .tercet_errors import check_choice

SIZES = ("tiny", "small", "base", "large")


def _single(layers: int, width: int, heads: int, **more: Any) -> dict[str, Any]:
    return {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads, **more}


def _double(layers: int, width: int, heads: int, **more: Any) -> dict[str, Any]:
    depths = {"encoder_layers": layers, "decoder_layers": layers}
    return {**depths, "hidden_size": width, "num_attention_heads": heads, **more}


def _gpt3(layers: int, width: int, heads: int) -> dict[str, Any]:
    return _single(layers, width, heads, max_position_embeddings=2048)


_SINGLE_SIZES = {
    "tiny": _single(4, 128, 4),
    "small": _single(6, 256, 4),
    "base": _single(12, 768, 12),
    "large": _single(24, 1024, 16),
}

PRESETS = {
    "seq2seq": {
        "tiny": _double(3, 128, 4),
        "small": _double(4, 256, 4),
        "base": _double(6, 512, 8),
        "large": _double(6, 1024, 16),
        "transformer-base": _double(6, 512, 8),
        "transformer-big": _double(6, 1024, 16, dropout=0.3),
    },
    "bert": {
        **_SINGLE_SIZES,
        "bert-base": _single(12, 768, 12, max_position_embeddings=512),
        "bert-large": _single(24, 1024, 16, max_position_embeddings=512),
    },
    "gpt": {
        **_SINGLE_SIZES,
        "gpt2": _single(12, 768, 12, max_position_embeddings=1024),
        "gpt2-medium": _single(24, 1024, 16, max_position_embeddings=1024),
        "gpt2-large": _single(36, 1280, 20, max_position_embeddings=1024),
        "gpt2-xl": _single(48, 1600, 25, max_position_embeddings=1024),
        "gpt3-small": _gpt3(12, 768, 12),
        "gpt3-medium": _gpt3(24, 1024, 16),
        "gpt3-large": _gpt3(24, 1536, 16),
        "gpt3-xl": _gpt3(24, 2048, 16),  # The paper's 24 heads do not divide 2,048; 16 have its head width of 128.
        "gpt3-2.7b": _gpt3(32, 2560, 32),
        "gpt3-6.7b": _gpt3(32, 4096, 32),
        "gpt3-13b": _gpt3(40, 5120, 40),  # The paper's width is 5,140, but its 40 heads of 128 make 5,120.
        "gpt3-175b": _gpt3(96, 12288, 96),
    },
    "forecast": {**_SINGLE_SIZES, "tiny": _single(2, 32, 2)},
}


def preset_fields(family: str, name: str) -> dict[str, Any]:
    check_choice(f"{family} preset", name, PRESETS[family])
    return dict(PRESETS[family][name])
