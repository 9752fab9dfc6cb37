"""Chooses the device that a model runs on. torch is imported on use, since the engines do without it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import psutil

from ..errors import TercetError, check_choice

if TYPE_CHECKING:
    import torch

_requested: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def using_device(name: str | None) -> Iterator[None]:
    """Make `name` the device of the models that are loaded or trained meanwhile. None and `auto` change nothing."""
    token = _requested.set(_requested.get() if name in (None, "auto") else name)
    try:
        if name not in (None, "cpu"):
            chosen_device()  # refuses a device that is absent before any work is done
        yield
    finally:
        _requested.reset(token)


def requested_device() -> str:
    """Return the name that --device or TERCET_DEVICE gives, or else `auto`."""
    name = _requested.get() or os.environ.get("TERCET_DEVICE") or "auto"
    check_choice("--device", name, ("auto", "cpu", "cuda", "mps"))
    return name


def chosen_device() -> "torch.device":
    """Return the requested device, or else the accelerator if there is one."""
    import torch

    name = requested_device()
    found = None if name == "cpu" else torch.accelerator.current_accelerator(check_available=True)
    device = found or torch.device("cpu")
    if name not in ("auto", device.type):
        raise TercetError(
            f"torch finds no {name} device here. Check its driver and torch's build, or pass --device cpu."
        )
    if device.type == "cuda":  # cuDNN's attention takes about a second to plan each new shape, and batches have many
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def usable_cores() -> int:
    """Return the number of cores that work may be spread over. As in torch, OMP_NUM_THREADS sets it."""
    return int(os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False) or 1)


def has_unusable_gpu() -> bool:
    """Return whether `auto` gives the CPU, though the driver lists a GPU that the user has not hidden."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or requested_device() != "auto" or chosen_device().type != "cpu" or not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, check=False).returncode == 0


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error type for this. The CPU and MPS raise a RuntimeError."""
    import torch

    phrases = ("can't allocate memory", "MPS backend out of memory", "Invalid buffer size")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(phrase in str(error) for phrase in phrases)
