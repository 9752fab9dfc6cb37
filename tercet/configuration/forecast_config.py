"""Defines the config and the named sizes of a forecaster."""

from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict

from .base_config import TercetConfig, one_stack


@strict
class TercetForecastConfig(TercetConfig):
    """Configures an encoder that reads patches of a numeric series.

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetForecastConfig(context_length=96, horizon=24, channels=["sales"])
    """

    model_type = "tercet_forecast"
    family: ClassVar[str] = "forecast"
    presets = TercetConfig.presets | {"tiny": one_stack(2, 32, 2)}
    other_sizes = (*TercetConfig.other_sizes, "context_length", "patch_length", "horizon")

    vocab_size: int = 1
    hidden_size: int = 32
    num_hidden_layers: int = 2
    num_attention_heads: int = 2
    position_encoding: str = "learned"
    norm_placement: str = "pre"
    hidden_act: str = "gelu"
    use_cache: bool = False

    context_length: int = 64
    patch_length: int = 8
    horizon: int = 8
    season: int = 1
    time_step: str = ""
    channels: list[str] | None = None
    channel_deviations: list[float] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self.channels = self.channels or ["value"]
        self.channel_deviations = self.channel_deviations or [1.0] * len(self.channels)
        super().__post_init__(**kwargs)
