"""ERNIE, of Sun et al. (2019). It is BERT with an optional embedding of the pretraining task."""

from typing import Any

from transformers import ErnieConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from .bert import Bert


class Ernie(Bert):
    model_type = "ernie"
    class_prefix = "Ernie"
    config_class = ErnieConfig
    renames = ((r"^ernie\.", ""), *Bert.renames, (r"embeddings\.task_type_embeddings", "embed_tasks"))

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        tasks = stock.task_type_vocab_size if stock.use_task_id else 0
        return super().import_fields(stock) | {"task_type_vocab_size": tasks}

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        tasks = ours.task_type_vocab_size
        task_fields = {"use_task_id": True, "task_type_vocab_size": tasks} if tasks else {}
        return super().export_fields(ours) | task_fields
