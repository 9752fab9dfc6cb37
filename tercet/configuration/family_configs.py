"""Lists the config class and the presets of each model family."""

from typing import Any

from .base_config import TercetConfig
from .bert_config import TercetBertConfig
from .forecast_config import TercetForecastConfig
from .gpt_config import TercetGPTConfig
from .seq2seq_config import TercetSeq2SeqConfig

CONFIGS: dict[str, type[TercetConfig]] = {
    config.family: config for config in (TercetSeq2SeqConfig, TercetBertConfig, TercetGPTConfig, TercetForecastConfig)
}
PRESETS = {family: config.presets for family, config in CONFIGS.items()}
SIZES = tuple(TercetConfig.presets)  # the presets that every family has


def preset_fields(family: str, name: str) -> dict[str, Any]:
    return CONFIGS[family].preset_fields(name)
