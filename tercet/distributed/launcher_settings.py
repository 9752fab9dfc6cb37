"""Turns the settings of `accelerate launch` into options of the run, and refuses those that tercet cannot honour."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
from accelerate.utils import parse_flag_from_env

from ..errors import TercetError, check_choice
from ..options.fields import fields_of, parse_values, without_none
from ..options.groups import SHARED_GROUPS
from ..utils.logging import logger

_OTHER_PARALLELISM = {"TP": "tensor", "CP": "context", "SP": "sequence"}


def read_launcher_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that follow from the launcher's settings. The user's options, `given`, come first."""
    settings = launcher_settings()
    _refuse_unsupported(settings)
    options = {}
    for name, value in parse_values(_asked_options(settings), fields_of(*SHARED_GROUPS)).items():
        if name not in given:
            options[name] = value
        elif given[name] != value:
            logger.warning(f"The run has --{name} {given[name]}, so the launcher's {value} is not used.")
    if not parse_flag_from_env("ACCELERATE_USE_FSDP"):
        return options
    logger.info("Sharding with FSDP2, block by block. Of Accelerate's FSDP settings, only checkpointing is used.")
    return options | {"fsdp": True}  # also in place of the `false` in a run.yaml


def _asked_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the launcher asks for under the names of tercet's options. None stands for nothing."""
    steps = settings.get("gradient_accumulation_steps", os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS"))
    options = {"gradient_accumulation_steps": steps, "max_grad_norm": settings.get("gradient_clipping")}
    options = {name: value for name, value in options.items() if value not in ("auto", "none")}
    if (precision := os.environ.get("ACCELERATE_MIXED_PRECISION", "no").lower()) != "no":
        check_choice("mixed precision of the launcher", precision, ("bf16", "fp16"))
        options["precision"] = precision
    elif settings.get("mixed_precision") == "no":
        options["precision"] = "fp32"
    if (backend := os.environ.get("ACCELERATE_DYNAMO_BACKEND", "no").lower()) != "no":
        check_choice("dynamo backend of the launcher", backend, ("inductor",))
        options["torch_compile"] = True
    if parse_flag_from_env("ACCELERATE_USE_FSDP") and parse_flag_from_env("FSDP_ACTIVATION_CHECKPOINTING"):
        options["gradient_checkpointing"] = True
    return options


def _refuse_unsupported(settings: Mapping[str, Any]) -> None:
    for name in ("zero_stage", "offload_optimizer_device", "offload_param_device"):
        if settings.get(name, "none") not in ("none", 0):
            raise TercetError(f"The launcher's --{name} is for DeepSpeed. Launch without it, and shard with --fsdp.")
    for other in ("DeepSpeed", "Megatron_LM"):
        if parse_flag_from_env(f"ACCELERATE_USE_{other.upper()}"):
            raise TercetError(f"tercet does not run under {other}. Launch without it, and shard with --fsdp.")
    for short_name, kind in _OTHER_PARALLELISM.items():
        if os.environ.get(f"PARALLELISM_CONFIG_{short_name}_SIZE", "1") != "1":
            raise TercetError(
                f"tercet has no {kind} parallelism. Launch without it, and use --fsdp or --pipeline_stages."
            )
    if parse_flag_from_env("ACCELERATE_USE_FSDP") and parse_flag_from_env("FSDP_OFFLOAD_PARAMS"):
        raise TercetError("tercet does not offload weights. Launch with --fsdp_offload_params false.")


def launcher_settings() -> dict[str, Any]:
    """Return the flags of the `accelerate launch` that started this process, with some settings of its config file.

    The launcher does not pass these on to its processes, so they are read from its own command line.
    """
    if (arguments := _launcher_arguments()) is None:
        return {}
    from accelerate.commands.config.config_args import default_config_file, load_config_from_file
    from accelerate.commands.launch import launch_command_parser

    flags, _ = launch_command_parser().parse_known_args(arguments)
    from_file = {}
    if flags.config_file or not flags.cpu:
        path = flags.config_file or default_config_file
        if os.path.isfile(path):  # its `mixed_precision: no` is left out, since every config has that by default
            config = load_config_from_file(path)
            from_file = {"num_processes": config.num_processes, **(getattr(config, "deepspeed_config", None) or {})}
    return without_none(from_file) | without_none(vars(flags))


def _launcher_arguments() -> list[str] | None:
    """Return the arguments of `accelerate launch`, if that is the parent of this process."""
    if "ACCELERATE_DYNAMO_MODE" not in os.environ:  # which the launcher always sets
        return None
    try:
        words = psutil.Process(os.getppid()).cmdline()
    except psutil.Error:
        return None
    for place, word in enumerate(words):
        program = Path(word).name.removesuffix(".exe")
        if program in ("accelerate-launch", "accelerate.commands.launch"):
            return words[place + 1 :]
        if program == "launch" and place and "accelerate" in Path(words[place - 1]).name:
            return words[place + 1 :]
    return None
