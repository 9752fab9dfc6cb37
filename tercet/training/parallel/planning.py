"""What a configuration would take on some devices. Nothing is allocated."""

import shlex
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ...architectures.stored_model import read_config
from ...configuration.family_configs import CONFIGS
from ...configuration.presets import PRESETS, SIZES
from ...data.sources.counts import DataCounts
from ...errors import TercetError, check_choice
from ...modeling.backbone.weight_init import build_on_meta
from ...tokenization.trainers import LARGEST_VOCABULARY
from .. import assembly, recipes, sizing
from ..corpus.inputs import Inputs
from ..options import TrainingOptions
from ..tasks import task_class
from .costs import Costs, passes_for
from .footprint import Footprint

_LARGE_CORPUS = sizing.Workload(tokens=10**10, examples=10**7, operations=None)


def plan(
    source: str | None, family: str | None, devices: int, machines: int, on_cpu: bool, **given: Any
) -> dict[str, Any]:
    """`source` is a model or its config.json; `given` are options of a run."""
    if devices % machines:
        raise TercetError(f"--devices {devices} counts all machines, so it must be a multiple of {machines}.")
    if given.get("preset") not in (None, *SIZES):
        given.setdefault("recipe", "paper")  # a named preset stands for the published model
    options = TrainingOptions(model_name_or_path=source, **given)
    model = _model(options, family)
    config, length = model.config, options.max_seq_length or 0
    options.fill(precision="fp32" if on_cpu else "bf16")
    recipes.fill_optimization(options, config, _LARGE_CORPUS, most_epochs=1)
    costs, footprint = Costs.of(model, length), Footprint(model, options, on_cpu)
    depth, flags = len(costs.blocks), _flags(given | {"model_name_or_path": source, "vocab_size": options.vocab_size})

    def mode(memory: float, *more: str) -> dict[str, Any]:
        return {"bytes_a_device": round(memory), "command": _command(config.family, devices, machines, [*flags, *more])}

    def staged(stages: int) -> dict[str, Any]:
        split, passes = costs.split(stages), passes_for(options, stages, devices // stages)
        layout = {"layers": list(map(len, split)), "idle_share": round(costs.idle_share(split, passes), 3)}
        return mode(footprint.staged(split, devices // stages), "--pipeline_stages", str(stages)) | layout

    counts = range(2, depth + 1) if config.family != "seq2seq" else ()
    modes = {"data_parallel": mode(footprint.data_parallel(devices))}
    if devices > 1:
        modes["fsdp"] = mode(footprint.sharded(devices), "--fsdp")
    modes |= {f"{stages}_stages": staged(stages) for stages in counts if devices % stages == 0}
    shown = ("max_seq_length", "batch_tokens", "gradient_accumulation_steps", "optimizer", "precision")
    return {
        "family": config.family,
        "layers": depth,
        "hidden_size": config.hidden_size,
        "vocab_size": config.vocab_size,
        "parameters": model.num_parameters(),
        "operations_a_token": round(costs.total),
        "devices": devices,
        **{name: getattr(options, name) for name in shown},
        "even_stage_counts": [stages for stages in counts if depth % stages == 0],
        "modes": modes,
    }


def _model(options: TrainingOptions, family: str | None) -> PreTrainedModel:
    source, preset = options.model_name_or_path, options.preset
    if bool(source) == bool(preset or options.config_overrides) and (preset or not source):
        raise TercetError("Give either a model (or its config.json), or --preset or --config_overrides.")
    start = read_config(source) if source else None
    owners = [name for name, presets in PRESETS.items() if preset in presets]
    family = start.family if start else family or (owners[0] if len(owners) == 1 else "gpt")
    check_choice("family", family, ("seq2seq", "bert", "gpt"))
    options.check_for(family)
    options.fill(next_sentence=family == "bert" and options.recipe == "paper")
    task = task_class(family)(options, Inputs([], [], DataCounts()))
    if start:
        return build_on_meta(task.model_class(family), assembly.adapted_config(task, start, {}))
    published = preset not in (None, *SIZES)
    options.fill(preset="tiny", vocab_size=CONFIGS[family]().vocab_size if published else LARGEST_VOCABULARY)
    return assembly.new_model(task, family, _LARGE_CORPUS, {"vocab_size": options.vocab_size})


def _flags(given: dict[str, Any]) -> list[str]:
    if (source := given["model_name_or_path"]) and Path(source).is_file():
        given["model_name_or_path"] = Path(source).parent
    return [word for name, value in given.items() if value is not None for word in (f"--{name}", str(value))]


def _command(task: str, devices: int, machines: int, flags: list[str]) -> str:
    several = f"--nnodes {machines} --node_rank RANK --master_addr HOST" if machines > 1 else "--standalone"
    launch = f"torchrun {several} --nproc_per_node {devices // machines} -m " if devices > 1 else ""
    return f"{launch}tercet train {task} {shlex.join(flags)} --train_file FILE --output_dir FOLDER"
