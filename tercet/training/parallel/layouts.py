"""Which layout a run gets."""

from contextlib import suppress

from accelerate import Accelerator
from transformers import PreTrainedModel

from ...configuration.presets import PRESETS
from ...errors import TercetError
from ...hub.download import read_json_file
from ..options import TrainingOptions
from .costs import check_depth
from .replicated import Replicated


def lay_out(model: PreTrainedModel, options: TrainingOptions, accelerator: Accelerator) -> Replicated:
    """Puts each process's part of the model on its device. A model on the meta device gets its weights on the way."""
    if options.pipeline_stages > 1:
        from .staged import Staged

        return Staged(model, options, accelerator)
    if options.fsdp and accelerator.num_processes > 1:
        from .sharded import Sharded

        return Sharded(model, options, accelerator)
    return Replicated(model, options, accelerator)


def check_stages(options: TrainingOptions, family: str) -> None:
    """As far as can be told before any data is read."""
    if options.pipeline_stages == 1:
        return
    if family not in ("bert", "gpt"):
        raise TercetError(f"--pipeline_stages takes BERT and GPT, not {family}. Shard it with --fsdp instead.")
    if options.frozen_layers:
        raise TercetError("--frozen_layers cannot be combined with --pipeline_stages. Shard with --fsdp instead.")
    start = read_json_file(options.model_name_or_path, "config.json") if options.model_name_or_path else None
    shape = (start or PRESETS[family].get(options.preset or "", {})) | (options.config_overrides or {})
    with suppress(KeyError, TypeError):  # the corpus is to choose the size, or the config will refuse it
        check_depth(shape.get("num_hidden_layers") or shape["n_layer"], options.pipeline_stages)
