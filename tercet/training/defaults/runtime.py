"""Chooses how a run's steps are sped up: by the fused kernels, by compilation, or by neither."""

import shutil
from dataclasses import replace
from importlib.util import find_spec

import torch

from ...kernels.apply import has_kernels
from ...options.groups import RuntimeOptions

_FLOPS_THAT_REPAY_COMPILING = 3e16  # five minutes at 100 TFLOPS, against a minute or two of compiling


def choose_speedups(
    runtime: RuntimeOptions, device: torch.device, recipe: str, run_flops: float, uses_lora: bool
) -> RuntimeOptions:
    """Fill in `torch_compile` and `fused_kernels`. Kernels that the machine lacks are off, whatever was asked."""
    compiles = runtime.torch_compile
    if compiles is None:  # on a CPU the kernels are faster, and LoRA's own savings do not compile
        can_compile = device.type == "cuda" and bool(find_spec("triton") and shutil.which("gcc"))
        compiles = can_compile and run_flops >= _FLOPS_THAT_REPAY_COMPILING and not uses_lora
    # The kernels draw other dropout masks than torch does, and a `paper` run must repeat from release to release.
    wants_kernels = recipe != "paper" if runtime.fused_kernels is None else runtime.fused_kernels
    is_replaced = compiles and device.type == "cpu"
    return replace(
        runtime, torch_compile=compiles, fused_kernels=wants_kernels and not is_replaced and has_kernels(device)
    )
