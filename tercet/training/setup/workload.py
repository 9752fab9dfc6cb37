"""Chooses how a run's steps are sped up: by the fused kernels, by compilation, or by neither.

How much data a run has, how much it may compute, and how many tokens it will therefore see.

MERGED: rewrite this docstring as one idea.
"""

import math
import shutil
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from ...data.batching.ragged import TokenTable, encode_texts, token_lengths
from ...data.corpus.scan import CorpusScan
from ...distributed.launch import Machine
from ...kernels.apply import has_kernels
from ...modeling.flops import TokenFlops
from ...options.groups import OptimizationOptions, RuntimeOptions
from ...tasks.base import Task
from .recipes import Shape

_USUAL_MEMORY = 8e9  # bytes. A GPU with this much gets the micro-batch of a CPU.
_STREAM_TOKENS = 50_000_000  # that a stream is assumed to have, if it goes on past its head


@dataclass(frozen=True)
class Workload:
    tokens: int  # in one epoch
    examples: int  # in one epoch
    flops_budget: float | None  # what the time limit pays for; None without one
    block_steps: float | None = None  # the most steps, times the blocks of the model, that fit into the time limit
    room: float = 1.0  # for one micro-batch over all processes, as a multiple of that of one CPU

    def usual_batch_tokens(self, width: int) -> int:
        """Give wider models larger batches, but leave a small corpus some dozens of steps in an epoch."""
        return max(512, min(16 * width, self.tokens // 50))

    def most_steps(self, shape: Shape) -> float:
        """Return the steps that fit into the time limit, however little arithmetic each has."""
        return self.block_steps / max(1, len(TokenFlops.of_shape(shape).blocks)) if self.block_steps else math.inf

    def tokens_seen(self, shape: Shape, options: OptimizationOptions) -> float:
        """Estimate the tokens that a model of this shape sees until the nearest limit. Infinite without a limit."""
        limits = [(options.num_train_epochs or math.inf) * self.tokens]
        batch_tokens = options.batch_tokens or self.usual_batch_tokens(shape["hidden_size"])
        if options.max_steps:
            limits.append(options.max_steps * batch_tokens)
        limits.append(self.most_steps(shape) * batch_tokens)
        if self.flops_budget:
            limits.append(self.flops_budget / TokenFlops.of_shape(shape).total)
        return min(limits)


def estimate_workload(
    task: Task[Any], scan: CorpusScan, tokenizer: PreTrainedTokenizerBase | None, machine: Machine
) -> Workload:
    """Estimate from a sample, since the model's size must be chosen before the corpus can be tokenized for it."""
    tokens = scan.examples
    if tokenizer is not None:
        sample = scan.sample[:: 1 + len(scan.sample) // 2000]
        longest_texts = [max(task.texts(record), key=len)[:100_000] for record in sample]
        tokens = max(1, len(encode_texts(tokenizer, longest_texts).values) * scan.examples // len(sample))
    return _scaled_for_stream(scan, tokens, scan.examples, machine)


def measure_workload(table: TokenTable, scan: CorpusScan, machine: Machine) -> Workload:
    """Count on the tokenized examples of the first epoch."""
    return _scaled_for_stream(scan, count_tokens(table), len(token_lengths(table)), machine)


def count_tokens(table: TokenTable) -> int:
    """Count the tokens of a table. For a pair, the longer side counts."""
    return int(token_lengths(table).max(axis=1).sum(dtype="int64"))


def _scaled_for_stream(scan: CorpusScan, tokens: int, examples: int, machine: Machine) -> Workload:
    scale = 1 if scan.is_complete else max(1, _STREAM_TOKENS // tokens)
    replicas = machine.accelerator.num_processes // machine.runtime.pipeline_stages
    room = replicas * (machine.memory / _USUAL_MEMORY if machine.memory else 1)
    return Workload(scale * tokens, scale * examples, machine.flops_budget, machine.block_steps, room)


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
