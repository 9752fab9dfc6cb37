"""How much data a run has, how much it may compute, and how many tokens it will therefore see."""

import math
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...data.batching.ragged import Table, encode_texts, token_lengths
from ...data.corpus.scan import CorpusScan
from ...distributed.launch import Machine
from ...modeling.flops import TokenFlops
from ...options.groups import OptimizationOptions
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


def measure_workload(table: Table, scan: CorpusScan, machine: Machine) -> Workload:
    """Count on the tokenized examples of the first epoch."""
    return _scaled_for_stream(scan, count_tokens(table), len(token_lengths(table)), machine)


def count_tokens(table: Table) -> int:
    """Count the tokens of a table. For a pair, the longer side counts."""
    return int(token_lengths(table).max(axis=1).sum(dtype="int64"))


def _scaled_for_stream(scan: CorpusScan, tokens: int, examples: int, machine: Machine) -> Workload:
    scale = 1 if scan.is_complete else max(1, _STREAM_TOKENS // tokens)
    replicas = machine.accelerator.num_processes // machine.runtime.pipeline_stages
    room = replicas * (machine.memory / _USUAL_MEMORY if machine.memory else 1)
    return Workload(scale * tokens, scale * examples, machine.flops_budget, machine.block_steps, room)
