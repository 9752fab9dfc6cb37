"""Qwen3, which is Llama with normalized queries and keys."""

from transformers import PreTrainedConfig, Qwen3Config

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import TercetGPTConfig
from .architecture import require_fields
from .llama import Llama


class Qwen3(Llama):
    model_type = "qwen3"
    class_prefix = "Qwen3"
    takes_any_width = True

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, use_sliding_window=False)
        return TercetGPTConfig(**self.import_fields(stock), qk_norm=True)

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return Qwen3Config(**self.export_fields(ours))
