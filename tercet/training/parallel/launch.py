"""Joins the processes of a launch, and makes sure that it is the launch that was meant."""

import atexit
import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, gather_object, parse_flag_from_env, patch_environment

from ...errors import TercetError
from ...utils.logging import is_rank_zero, logger
from ..options import TrainingOptions
from ..trackers import tracker_settings

Result = TypeVar("Result")

# The others wait for the first process to encode a corpus or to evaluate. One that dies closes its connections.
_PATIENCE = timedelta(days=7)


@contextmanager
def launched(options: TrainingOptions) -> Iterator[Accelerator]:
    """Accelerate's FSDP setting becomes ours, and is then hidden: on a CPU it would give DDP without a word."""
    for other in ("DeepSpeed", "Megatron_LM"):
        if parse_flag_from_env(f"ACCELERATE_USE_{other.upper()}"):
            raise TercetError(f"tercet does not run under {other}. Launch without it, and shard with --fsdp.")
    if parse_flag_from_env("ACCELERATE_USE_FSDP"):
        options.fsdp = True  # also over the `false` of a run.yaml
        options.fill(gradient_checkpointing=parse_flag_from_env("FSDP_ACTIVATION_CHECKPOINTING"))
        logger.info(
            "Sharding is FSDP2, block by block. Of Accelerate's FSDP settings only activation checkpointing counts."
        )
    options.fill(fsdp=False, gradient_checkpointing=False)
    with patch_environment(accelerate_use_fsdp="false"):
        # Processes on a CPU find each other only if they are told that they are on one.
        on_cpu = "WORLD_SIZE" in os.environ and not torch.accelerator.is_available()
        replicas = DistributedDataParallelKwargs(gradient_as_bucket_view=True)
        handlers = [replicas, InitProcessGroupKwargs(timeout=_PATIENCE)]
        joined_before = dist.is_initialized()
        accelerator = Accelerator(cpu=on_cpu, kwargs_handlers=handlers, **tracker_settings(options))
        if dist.is_initialized() and not joined_before:
            atexit.register(_leave)
        accelerator.gradient_accumulation_steps = 1  # the loop weighs its passes itself
        _check(options, accelerator)
        yield accelerator


def _leave() -> None:
    """A thread of the group that still holds a tensor when the interpreter ends would abort the process."""
    if dist.is_initialized():
        gc.collect()  # the wrappers hold the group too
        dist.destroy_process_group()


def _check(options: TrainingOptions, accelerator: Accelerator) -> None:
    processes, stages = accelerator.num_processes, options.pipeline_stages
    if (started := int(os.environ.get("WORLD_SIZE", processes))) != processes:
        raise TercetError(f"{started} processes were started, but they cannot be joined on {accelerator.device.type}.")
    # An address without a size is all that `accelerate launch --cpu --num_processes 2` leaves of the request.
    if processes == 1 and "MASTER_ADDR" in os.environ and "WORLD_SIZE" not in os.environ:
        logger.info(
            "The launch asked for several processes, but started one. On a CPU, use torchrun --nproc_per_node N."
        )
    if options.fsdp and stages > 1:
        raise TercetError("--fsdp and --pipeline_stages cannot be combined. Choose one.")
    if processes % stages:
        raise TercetError(f"--pipeline_stages {stages} needs a multiple of {stages} processes, not {processes}.")
    if (options.fsdp or stages > 1) and accelerator.mixed_precision not in ("no", "bf16"):
        raise TercetError(f"Sharding and stages take bf16 or fp32, not {accelerator.mixed_precision}.")
    if options.fsdp and processes == 1:
        logger.info("There is one process, so --fsdp shards nothing.")


def as_in_the_first(value: Result) -> Result:
    """Every process gives its own, and gets that of the first."""
    return broadcast_object_list([value])[0]


def decided_by_the_first(decide: Callable[[], Result]) -> Result:
    """The others wait for its result, or for its refusal."""
    outcome: list[Any] = [None, None]
    if is_rank_zero():
        try:
            outcome[0] = decide()
        except TercetError as error:
            outcome[1] = error
    result, refusal = as_in_the_first(outcome)
    if refusal:
        raise refusal
    return result


def require_alike(value: object, cause: str) -> None:
    first, *others = gather_object([value])
    if odd := [rank for rank, other in enumerate(others, start=1) if other != first]:
        raise TercetError(f"Process {odd[0]} {cause}")
