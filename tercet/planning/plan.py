"""`tercet plan`: the parameters, FLOPs and memory of a configuration under each strategy."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from ..architectures.auto_classes import model_class
from ..architectures.stored_model import read_config, read_settings
from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import CONFIGS, PRESETS, SIZES
from ..data.corpus.run_sources import RunSources
from ..distributed.stages import STAGED_FAMILIES, idle_share, split_into_stages
from ..errors import TercetError, check_choice
from ..modeling.backbone.weight_init import build_on_meta
from ..modeling.flops import TokenFlops
from ..options.fields import parse_values
from ..options.groups import ModelOptions
from ..options.keywords import ConfigFields, FilePath, Names, options_among
from ..options.validation import check_combinations
from ..tasks.needs import ModelNeeds
from ..tasks.registry import ALL_OPTIONS, TASKS
from ..tokenization.trainers import LARGEST_VOCABULARY
from ..training.setup.choose_model import adapt_config, checked_overrides, design_config
from ..training.setup.hyperparameters import LORA_FLOPS_SHARE, ModelFacts, choose_hyperparameters
from ..training.setup.request import RunRequest
from ..training.setup.workload import Workload
from . import FAMILIES, PLAN_OPTIONS
from .memory import MemoryModel

_LARGE_CORPUS = Workload(tokens=10**10, examples=10**7)


def plan(
    model: FilePath | None = None,
    *,
    family: str | None = None,
    devices: int = 1,
    num_machines: int = 1,
    cpu: bool = False,
    preset: str | None = None,
    config_overrides: ConfigFields | None = None,
    recipe: str | None = None,
    vocab_size: int | None = None,
    max_seq_length: int | None = None,
    batch_tokens: int | None = None,
    gradient_accumulation_steps: int | None = None,
    optimizer: str | None = None,
    precision: str | None = None,
    gradient_checkpointing: bool | None = None,
    lora_r: int | None = None,
    lora_target_modules: Names | None = None,
) -> dict[str, Any]:
    """Calculate what training a configuration would need, without allocating the model.

    Args:
        model: A folder, a Hub name or a config.json. Without one, give `preset` or `config_overrides`.
        family: seq2seq, bert or gpt. Default: the preset's family, or gpt.
        devices: The number of devices, over all machines.
        num_machines: The number of machines.
        cpu: Calculate for processes on a CPU, and not for GPUs.
        preset: The size of the model: tiny, small, base, large, or a published one such as gpt2-xl.
        config_overrides: Fields of the model's config.
        recipe: fast or paper. Default: paper for a published preset, else fast.
        vocab_size: The size of the vocabulary. Default: that of a published preset, else 32,000.
        max_seq_length: The tokens in one example. Default: as in training.
        batch_tokens: The tokens in one batch, over all devices. Default: as in training.
        gradient_accumulation_steps: The micro-batches in one batch. Default: as in training.
        optimizer: muon or adamw. Default: set by the recipe.
        precision: bf16, fp16 or fp32. Default: bf16, or fp32 with `cpu`.
        gradient_checkpointing: Recompute each block in the backward pass.
        lora_r: The rank of LoRA adapters. Default: all weights learn.
        lora_target_modules: The layers that get an adapter. Default: every linear layer of the blocks.

    Returns:
        The sizes, and under `modes` the memory of one device and the command for each strategy.

    Example:
        tercet.plan(preset="gpt2-xl", devices=8)["modes"]["fsdp"]["bytes_a_device"]
    """
    given = options_among(locals(), PLAN_OPTIONS)
    if min(devices, num_machines) < 1 or devices % num_machines:
        raise TercetError(f"--devices {devices} counts all machines, so it must be a multiple of {num_machines}.")
    location = None if model is None else os.fspath(model)
    is_published = preset not in (None, *SIZES)
    if is_published:
        given.setdefault("recipe", "paper")  # a named preset stands for the published model
    values = parse_values(given, ALL_OPTIONS)
    pretrained = _read_model_config(location, values)
    family = pretrained.family if pretrained else family or _family_of(values.get("preset"))
    check_choice("family", family, FAMILIES)
    if not pretrained:
        given.setdefault("vocab_size", CONFIGS[family]().vocab_size if is_published else LARGEST_VOCABULARY)

    defaults = {"precision": "fp32" if cpu else "bf16", "preset": "tiny", "vocab_size": given.get("vocab_size")}
    request = RunRequest.from_values(TASKS[family], defaults | values)
    needs = request.task_spec.load().from_data(request.task, RunSources(), request.model).describe([])
    config, model_options = _make_config(request, family, pretrained, needs)
    uses_lora = bool(request.model.lora_r)
    facts = ModelFacts(config, "fine-tuning" if pretrained else request.model.recipe, max_epochs=1, uses_lora=uses_lora)
    hyper = choose_hyperparameters(request.optimization, facts, _LARGE_CORPUS, validation_tokens=0)
    length = model_options.max_seq_length or 0
    on_meta = build_on_meta(model_class(family, needs.head), config)
    flops = TokenFlops.of_model(on_meta, length)
    parameters = on_meta.num_parameters()
    if location and uses_lora:
        _add_adapters(on_meta, request.model, location)
    memory = MemoryModel(on_meta, hyper, request.runtime, length, cpu)

    def mode(size: float, *more_flags: str) -> dict[str, Any]:
        command = _command(family, devices, num_machines, [*_flags(given, location), *more_flags])
        return {"bytes_a_device": round(size), "command": command}

    def staged_mode(count: int) -> dict[str, Any]:
        stages = split_into_stages(flops, count)
        idle = idle_share(flops, stages, memory.micro_batches(count, devices // count))
        size = memory.pipeline(stages, devices // count)
        layout = {"layers": list(map(len, stages)), "idle_share": round(idle, 3)}
        return mode(size, "--pipeline_stages", str(count)) | layout

    depth = len(flops.blocks)
    stage_counts = range(2, depth + 1) if family in STAGED_FAMILIES else ()
    modes = {"data_parallel": mode(memory.data_parallel(devices))}
    if devices > 1:
        modes["fsdp"] = mode(memory.fsdp(devices), "--fsdp")
    modes |= {f"{count}_stages": staged_mode(count) for count in stage_counts if devices % count == 0}
    return {
        "family": family,
        "layers": depth,
        "hidden_size": config.hidden_size,
        "vocab_size": config.vocab_size,
        "parameters": parameters,
        "trained_parameters": on_meta.num_parameters(only_trainable=True),
        "operations_a_token": round(flops.total * (LORA_FLOPS_SHARE if uses_lora else 1)),
        "devices": devices,
        "max_seq_length": length,
        "batch_tokens": hyper.batch_tokens,
        "gradient_accumulation_steps": hyper.gradient_accumulation_steps,
        "optimizer": hyper.optimizer,
        "precision": request.runtime.precision,
        "even_stage_counts": [count for count in stage_counts if depth % count == 0],
        "modes": modes,
    }


def _read_model_config(location: str | None, values: Mapping[str, Any]) -> TercetConfig | None:
    if not (location or values.get("preset") or values.get("config_overrides")):
        raise TercetError("Give either a model (or its config.json), or --preset or --config_overrides.")
    if values.get("lora_r") and not location:
        raise TercetError("--lora_r needs a pretrained model. Give its folder, its Hub name or its config.json.")
    check_combinations({"model_name_or_path": location, **values})
    return read_config(location) if location else None


def _add_adapters(model: PreTrainedModel, options: ModelOptions, location: str) -> None:
    """Add LoRA's weights on the meta device, and give the frozen matrices the type that the model's config names."""
    from ..training.lora.adapters import Lora  # loads PEFT

    assert options.lora_r
    with torch.device("meta"):
        Lora.for_model(model, options.lora_r, options.lora_alpha, options.lora_target_modules).add_to(model)
    settings = read_settings(location)
    if (settings.get("dtype") or settings.get("torch_dtype")) in ("bfloat16", "float16"):
        for name, weight in model.named_parameters():
            if ".layers." in name and weight.ndim == 2 and not weight.requires_grad:
                weight.data = weight.data.bfloat16()


def _family_of(preset: str | None) -> str:
    owners = [family for family, presets in PRESETS.items() if preset in presets]
    return owners[0] if len(owners) == 1 else "gpt"


def _make_config(
    request: RunRequest, family: str, pretrained: TercetConfig | None, needs: ModelNeeds
) -> tuple[TercetConfig, ModelOptions]:
    if pretrained:
        return adapt_config(request.model, pretrained, checked_overrides(request.model, family, 0), needs)
    needs = replace(needs, config_fields={"vocab_size": request.tokenizer.vocab_size})
    return design_config(request.model, request.optimization, family, needs, _LARGE_CORPUS)


def _flags(given: Mapping[str, Any], location: str | None) -> list[str]:
    flags = []
    for name, value in given.items():
        text = ",".join(f"{key}={item}" for key, item in value.items()) if isinstance(value, dict) else str(value)
        text = ",".join(value) if isinstance(value, list) else text
        flags += [f"--{name}", text]
    if location:
        flags += ["--model_name_or_path", str(Path(location).parent) if Path(location).is_file() else location]
    return flags


def _command(task: str, devices: int, machines: int, flags: list[str]) -> str:
    rendezvous = f"--nnodes {machines} --node_rank RANK --master_addr HOST" if machines > 1 else "--standalone"
    launcher = f"torchrun {rendezvous} --nproc_per_node {devices // machines} -m " if devices > 1 else ""
    return f"{launcher}tercet train {task} {shlex.join(flags)} --train_file FILE --output_dir FOLDER"
