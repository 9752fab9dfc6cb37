"""How much data a run has, how much it may compute, and how many tokens it will therefore see."""

import math
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...data.batching.ragged import Table, encode_texts, token_lengths
from ...data.corpus.scan import CorpusScan
from ...modeling.flops import TokenFlops
from ...options.groups import OptimizationOptions
from ...tasks.base import Task
from .recipes import Shape

_STREAM_TOKENS = 50_000_000  # that a stream is assumed to have, if it goes on past its head


@dataclass(frozen=True)
class Workload:
    tokens: int  # in one epoch
    examples: int  # in one epoch
    flops_budget: float | None  # what the time limit pays for; None without one

    def usual_batch_tokens(self, width: int) -> int:
        """Give wider models larger batches, but leave a small corpus some dozens of steps in an epoch."""
        return max(512, min(16 * width, self.tokens // 50))

    def tokens_seen(self, shape: Shape, options: OptimizationOptions) -> float:
        """Estimate the tokens that a model of this shape sees until the nearest limit. Infinite without a limit."""
        limits = [(options.num_train_epochs or math.inf) * self.tokens]
        if options.max_steps:
            limits.append(options.max_steps * (options.batch_tokens or self.usual_batch_tokens(shape["hidden_size"])))
        if self.flops_budget:
            limits.append(self.flops_budget / TokenFlops.of_shape(shape).total)
        return min(limits)


def estimate_workload(
    task: Task[Any], scan: CorpusScan, tokenizer: PreTrainedTokenizerBase | None, flops_budget: float | None
) -> Workload:
    """Estimate from a sample, since the model's size must be chosen before the corpus can be tokenized for it."""
    tokens = scan.examples
    if tokenizer is not None:
        sample = scan.sample[:: 1 + len(scan.sample) // 2000]
        longest_texts = [max(task.texts(record), key=len)[:100_000] for record in sample]
        tokens = max(1, len(encode_texts(tokenizer, longest_texts).values) * scan.examples // len(sample))
    return _scaled_for_stream(scan, tokens, scan.examples, flops_budget)


def measure_workload(table: Table, scan: CorpusScan, flops_budget: float | None) -> Workload:
    """Count on the tokenized examples of the first epoch."""
    return _scaled_for_stream(scan, count_tokens(table), len(token_lengths(table)), flops_budget)


def count_tokens(table: Table) -> int:
    """Count the tokens of a table. For a pair, the longer side counts."""
    return int(token_lengths(table).max(axis=1).sum(dtype="int64"))


def _scaled_for_stream(scan: CorpusScan, tokens: int, examples: int, flops_budget: float | None) -> Workload:
    scale = 1 if scan.is_complete else max(1, _STREAM_TOKENS // tokens)
    return Workload(scale * tokens, scale * examples, flops_budget)
