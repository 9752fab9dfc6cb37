"""Qwen2 and Qwen2.5, which are Llama with biases on the queries, keys and values."""

from transformers import PreTrainedConfig, Qwen2Config

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import TercetGPTConfig
from .architecture import require_fields
from .llama import Llama


class Qwen2(Llama):
    model_type = "qwen2"
    class_prefix = "Qwen2"
    takes_any_width = True

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, use_sliding_window=False)
        biases = {"attention_bias": True, "attention_output_bias": False}
        return TercetGPTConfig(**self.import_fields(stock) | biases, stock_model_type=self.model_type)

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        fields = self.export_fields(ours)
        del fields["attention_bias"]
        return Qwen2Config(**fields)
