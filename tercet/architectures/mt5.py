"""mT5, of Xue et al. (2021), which is version 1.1 of T5 for 101 languages."""

from transformers import MT5Config, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from .t5 import T5


class MT5(T5):
    model_type = "mt5"
    class_prefix = "MT5"

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return MT5Config(**self.export_fields(ours))

    def scales_outputs(self, stock: PreTrainedConfig) -> bool:
        return False
