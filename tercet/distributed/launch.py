"""Joins the processes of a launch, checks that it is the launch that was meant, and describes the machine."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import patch_environment

from ..errors import TercetError
from ..options.fields import with_defaults
from ..options.groups import RuntimeOptions
from ..utils import hardware
from ..utils.devices import chosen_device, has_unusable_gpu, using_device
from ..utils.logging import logger
from .collectives import from_rank_zero, waiting_group
from .launcher_settings import launcher_settings

# NCCL notices a dead process only by this timeout. `from_rank_zero` has a longer one.
_TIMEOUT = timedelta(minutes=30)
# The parts of Accelerate that would otherwise act on the launcher's settings. tercet applies those settings itself.
_TURNED_OFF = {
    "accelerate_use_fsdp": "false",  # on a CPU, it would silently give DDP
    "accelerate_use_parallelism_config": "false",
    "accelerate_mixed_precision": "no",  # it would override --precision
    "accelerate_dynamo_backend": "no",
}


@dataclass(frozen=True)
class Machine:
    accelerator: Accelerator
    runtime: RuntimeOptions  # with its precision chosen
    memory: int | None = None  # of one GPU, in bytes


@contextmanager
def launch(runtime: RuntimeOptions) -> Iterator[Accelerator]:
    """Join the processes, and give their `Accelerator`."""
    with patch_environment(**_TURNED_OFF), using_device(runtime.device):
        # Processes on a CPU find each other only if they are told that they are on one.
        on_cpu = chosen_device().type == "cpu" and ("WORLD_SIZE" in os.environ or torch.accelerator.is_available())
        if has_unusable_gpu():
            logger.warning(
                f"This machine has an NVIDIA GPU that torch {torch.__version__} cannot use, so the run is on the CPU. "
                "Install a build of torch for this driver and card, or pass --device cpu."
            )
        handlers = [
            DistributedDataParallelKwargs(gradient_as_bucket_view=True),
            InitProcessGroupKwargs(timeout=_TIMEOUT),
        ]
        joined_before = dist.is_initialized()
        try:
            accelerator = Accelerator(cpu=on_cpu, kwargs_handlers=handlers)
        except ValueError as error:
            raise TercetError(f"Cannot start on this device: {error} Train in a new process.") from error
        accelerator.native_amp = False  # a program may have set a precision through an Accelerator of its own
        if dist.is_initialized() and not joined_before:
            atexit.register(_leave_process_group)
        accelerator.gradient_accumulation_steps = 1  # the loop weighs its micro-batches itself
        _check_launch(runtime, accelerator)
        try:
            yield accelerator
        finally:
            accelerator.free_memory()


def detect_machine(accelerator: Accelerator, runtime: RuntimeOptions, may_overflow: bool = False) -> Machine:
    """Choose the precision, and find out how much memory a device has. A model that `may_overflow` gets no fp16."""
    device = accelerator.device
    is_split = runtime.fsdp or runtime.pipeline_stages > 1
    without_bf16 = "fp16" if hardware.fast_at_fp16(device) and not (is_split or may_overflow) else "fp32"
    runtime = with_defaults(runtime, {"precision": "bf16" if hardware.fast_at_bf16(device) else without_bf16})
    accelerator.scaler = None
    if runtime.precision == "fp16":
        if is_split:
            raise TercetError("--fsdp and --pipeline_stages take bf16 or fp32, not fp16.")
        accelerator.scaler = torch.amp.GradScaler(device.type, init_scale=2**10)  # for `accelerator.backward`
    if device.type == "cpu":
        hardware.keep_freed_memory()
    return Machine(accelerator, runtime, from_rank_zero(hardware.device_memory(device)))


def _leave_process_group() -> None:
    """Destroy the group before the interpreter ends. A thread that still held a tensor would abort the process."""
    if dist.is_initialized():
        waiting_group.cache_clear()
        gc.collect()  # the model's wrappers hold the group too
        dist.destroy_process_group()


def _check_launch(runtime: RuntimeOptions, accelerator: Accelerator) -> None:
    processes = accelerator.num_processes
    stages = runtime.pipeline_stages
    if (started := int(os.environ.get("WORLD_SIZE", processes))) != processes:
        raise TercetError(f"{started} processes were started, but they cannot be joined on {accelerator.device.type}.")
    settings = launcher_settings() if processes == 1 else {}
    if (asked := max(settings.get("num_processes", 1), settings.get("num_machines", 1))) > 1:
        raise TercetError(
            f"accelerate launch was asked for {asked} processes, but started one. On GPUs, add --multi_gpu. "
            f"On a CPU, start the run with: torchrun --standalone --nproc_per_node {asked} -m tercet train …"
        )
    if runtime.fsdp and stages > 1:
        raise TercetError("--fsdp and --pipeline_stages cannot be combined. Choose one.")
    if processes % stages:
        raise TercetError(f"--pipeline_stages {stages} needs a multiple of {stages} processes, not {processes}.")
    if runtime.fsdp and processes == 1:
        logger.warning("There is one process, so --fsdp shards nothing.")
