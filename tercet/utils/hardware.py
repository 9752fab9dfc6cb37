"""Finds what the hardware is good at and how much memory it has, and tunes the memory allocator."""

import ctypes
import platform
from contextlib import AbstractContextManager

import numpy as np
import torch

_HALF_TYPES: dict[str | None, torch.dtype] = {"bf16": torch.bfloat16, "fp16": torch.float16}


def fast_at_bf16(device: torch.device) -> bool:
    """Return whether the device has instructions for bf16. Without them, bf16 is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    probes = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")  # private, so another torch may lack them
    return device.type == "cpu" and any(getattr(torch.cpu, probe, bool)() for probe in probes)


def fast_at_fp16(device: torch.device) -> bool:
    """Return whether the device is a GPU of a generation with tensor cores, such as a T4 or a V100."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)


def autocast(device: torch.device, precision: str | None) -> AbstractContextManager[None]:
    return torch.autocast(device.type, _HALF_TYPES.get(precision, torch.bfloat16), enabled=precision in _HALF_TYPES)


def to_tensors(batch: dict[str, np.ndarray], device: torch.device) -> dict[str, torch.Tensor]:
    """Move a batch to the device. The copy to a GPU starts from pinned memory, so the CPU does not wait for it."""
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    if device.type == "cuda":
        return {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def device_memory(device: torch.device) -> int | None:
    """Return the bytes that a GPU has for tensors, or None for any other device."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None


def release_cached_memory(device: torch.device) -> None:
    """Empty the cache of MPS, which keeps buffers for every shape that it has seen."""
    if device.type == "mps":
        torch.mps.empty_cache()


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
