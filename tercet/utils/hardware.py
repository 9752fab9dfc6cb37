"""Measures what the machine is fast at, and tunes its memory allocator."""

import ctypes
import platform
import time
from contextlib import AbstractContextManager

import torch

_STEP_EFFICIENCY = 0.5  # the share of the matrix-product rate that a whole training step reaches, roughly


def fast_at_bf16(device: torch.device) -> bool:
    """Return whether the device has instructions for bf16. Without them, bf16 is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def autocast(device: torch.device, precision: str | None) -> AbstractContextManager[None]:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def training_flops_per_second(device: torch.device, precision: str | None) -> float:
    """Estimate the FLOPs per second that whole training steps reach on this device."""
    return _STEP_EFFICIENCY * matrix_product_rate(device, precision)


def matrix_product_rate(device: torch.device, precision: str | None) -> float:
    """Measure the FLOPs per second of a large matrix product, as the best of several tries."""
    size = 512 if device.type == "cpu" else 4096
    matrix = torch.ones(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    seconds = []
    for _ in range(40):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. By default it returns them to the kernel, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 2**30)


def return_freed_memory() -> None:
    """Give freed memory back to the system. Training a tokenizer leaves up to a gigabyte that tensors cannot reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
