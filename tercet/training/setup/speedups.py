"""Decides whether a run compiles its blocks, and whether it uses the fused kernels."""

from dataclasses import replace

import torch
from accelerate.utils import gather_object

from ...kernels.apply import has_kernels
from ...options.groups import RuntimeOptions
from ...utils.logging import logger

_FLOPS_THAT_REPAY_COMPILING = 3e16  # five minutes at 100 TFLOPS, against a minute or two of compiling


def choose_speedups(
    runtime: RuntimeOptions, device: torch.device, recipe: str, run_flops: float, uses_lora: bool
) -> RuntimeOptions:
    """Fill in `torch_compile` and `fused_kernels`. What the machine cannot do is off, whatever was asked."""
    compiles = runtime.torch_compile
    if compiles is None:  # on a CPU the kernels are faster, and LoRA's own savings do not compile
        compiles = device.type == "cuda" and run_flops >= _FLOPS_THAT_REPAY_COMPILING and not uses_lora
    if compiles and (causes := [cause for cause in gather_object([_why_compiling_fails(device)]) if cause]):
        logger.warning(f"This machine cannot compile the blocks, so they run as they are: {causes[0]}")
        compiles = False
    # The kernels draw other dropout masks than torch does, and a `paper` run must repeat from release to release.
    wants_kernels = recipe != "paper" if runtime.fused_kernels is None else runtime.fused_kernels
    is_replaced = compiles and device.type == "cpu"
    return replace(
        runtime, torch_compile=compiles, fused_kernels=wants_kernels and not is_replaced and has_kernels(device)
    )


def _why_compiling_fails(device: torch.device) -> str | None:
    """Compile one addition. That already needs a compiler, Python's headers and, on a GPU, one that Triton supports."""
    try:
        torch.compile(lambda values: values + 1)(torch.ones(8, device=device))
    except RuntimeError as error:
        return " ".join(str(error).splitlines()[:2])
    return None
