"""Defines the config and the named sizes of an encoder-decoder."""

from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict

from ..errors import TercetError
from .base_config import TercetConfig
from .stock_names import STOCK_NAMES

_OF_BOTH_STACKS = {name: field for name, field in STOCK_NAMES.items() if name.startswith("decoder_")}


def _two_stacks(layers: int, width: int, heads: int) -> dict[str, Any]:
    return {"encoder_layers": layers, "decoder_layers": layers, "hidden_size": width, "num_attention_heads": heads}


@strict
class TercetSeq2SeqConfig(TercetConfig):
    """Configures an encoder-decoder. The defaults give the base model of Vaswani et al. (2017).

    The source and the target share one vocabulary and one embedding.

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetSeq2SeqConfig(encoder_layers=3, decoder_layers=3)
    """

    model_type = "tercet_seq2seq"
    family: ClassVar[str] = "seq2seq"
    presets = {
        "tiny": _two_stacks(3, 128, 4),
        "small": _two_stacks(4, 256, 4),
        "base": _two_stacks(6, 512, 8),
        "large": _two_stacks(6, 1024, 16),
        "transformer-base": _two_stacks(6, 512, 8),
        "transformer-big": _two_stacks(6, 1024, 16) | {"dropout": 0.3},
    }
    attribute_map = {"num_hidden_layers": "encoder_layers"}

    is_encoder_decoder: bool = True
    vocab_size: int = 37000
    encoder_layers: int = 6
    decoder_layers: int = 6
    scale_embedding: bool = True
    scale_decoder_outputs: bool = False

    pad_token_id: int | None = 0
    eos_token_id: int | list[int] | None = 3
    decoder_start_token_id: int | None = 2
    forced_eos_token_id: int | list[int] | None = None

    @classmethod
    def own_fields(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Also take `num_hidden_layers` as the encoder's depth, as `MarianConfig` does."""
        if "n_layer" in values:
            raise TercetError("An encoder-decoder has no n_layer. Set encoder_layers and decoder_layers.")
        values = dict(values)
        if "num_hidden_layers" in values:
            depth = values.pop("num_hidden_layers")
            if (other := values.setdefault("encoder_layers", depth)) != depth:
                raise TercetError(
                    f"num_hidden_layers={depth} and encoder_layers={other} set the same field. Give one value."
                )
        return super().own_fields(values)

    def update(self, config_dict: dict[str, Any]) -> None:
        """Refuse to give only the decoder another size, since the encoder would change with it."""
        for name in config_dict.keys() & _OF_BOTH_STACKS.keys():
            field, value = _OF_BOTH_STACKS[name], config_dict[name]
            others = self.own_fields({other: config_dict[other] for other in config_dict.keys() - {name}})
            if value not in (None, shared := others.get(field, getattr(self, field))):
                raise TercetError(
                    f"{name}={value} differs from the encoder's {shared}. To change both stacks, set {field}."
                )
        super().update(config_dict)
