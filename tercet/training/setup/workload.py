"""How much data a run has and may compute."""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from transformers import PreTrainedTokenizerBase

from ...data.batching.ragged import TokenTable, encode_texts, token_lengths
from ...data.corpus.corpus import Corpus
from ...data.corpus.scan import CorpusScan
from ...distributed.launch import Machine
from ...modeling.flops import TokenFlops
from ...options.groups import OptimizationOptions
from ...tasks.base import Task
from ...tasks.needs import Tuning
from ..budget import SHARES, Budget
from .recipes import Shape

_USUAL_MEMORY = 8e9  # bytes. A GPU with this much gets the micro-batch of a CPU.
_STREAM_TOKENS = 50_000_000  # that a stream is assumed to have, if it goes on past its head


@dataclass(frozen=True)
class Workload:
    tokens: int  # in one epoch
    examples: int  # in one epoch
    flops_budget: float | None = None  # what the time limit pays for in training; None without one
    block_steps: float | None = None  # the most steps, times the blocks of the model, that fit into the time limit
    room: float = 1.0  # for one micro-batch over all processes, as a multiple of that of one CPU
    validation_tokens: int = 0
    validation_examples: int = 0  # that a sample may be drawn from. 0 if all must be scored.
    shortened_tokens: int | None = None  # in a guess from the text: `tokens` under the task's options for short runs
    is_in_memory: bool = True  # whether the scan holds every example

    @property
    def is_guess(self) -> bool:
        return self.shortened_tokens is not None

    def within(self, budget: Budget) -> Self:
        """Return the workload with what the budget's share for training pays for."""
        if not budget.is_limited:
            return self
        block_steps = budget.seconds_per_block and SHARES.training * budget.seconds / budget.seconds_per_block
        return replace(self, flops_budget=budget.flops(SHARES.training), block_steps=block_steps)

    def usual_batch_tokens(self, width: int) -> int:
        """Give wider models larger batches, but leave a small corpus some dozens of steps in an epoch."""
        return max(512, min(16 * width, self.tokens // 50))

    def given_batch_tokens(self, options: OptimizationOptions) -> int | None:
        """Return the tokens in the batch that the user asked for. For a number of examples, that is their mean."""
        if options.batch_examples:
            return math.ceil(options.batch_examples * self.tokens / self.examples)
        return options.batch_tokens

    def tokens_seen(self, shape: Shape, options: OptimizationOptions) -> float:
        """Estimate the tokens that a model of this shape sees until the nearest limit. Infinite without a limit."""
        flops = TokenFlops.of_shape(shape)
        steps = min(options.max_steps or math.inf, (self.block_steps or math.inf) / max(1, len(flops.blocks)))
        return min(
            (options.num_train_epochs or math.inf) * self.tokens,
            steps * (self.given_batch_tokens(options) or self.usual_batch_tokens(shape["hidden_size"])),
            (self.flops_budget or math.inf) / flops.total,
        )


def guess_workload(task: Task[Any], scan: CorpusScan, tuning: Tuning) -> Workload:
    """Guess the tokens before there is a tokenizer. A Chinese character is one token, and so are four letters."""
    texts = ["".join(task.view(record).texts) for record in scan.sample[:: 1 + len(scan.sample) // 1000]]
    lengths = [2 + len(text) / 4 + (len(text.encode(errors="replace")) - len(text)) * 3 / 8 for text in texts]
    usual = fmean(min(tuning.max_length, length) for length in lengths)
    short_length = tuning.time_limited.get("max_seq_length", tuning.max_length)
    short = tuning.rows_per_example * fmean(min(short_length, length) for length in lengths)
    return Workload(
        round(usual * scan.examples),
        scan.examples,
        validation_tokens=round(usual * len(scan.validation)),
        shortened_tokens=round(short * scan.examples),
        is_in_memory=is_in_memory(scan),
    )


def estimate_workload(task: Task[Any], scan: CorpusScan, tokenizer: PreTrainedTokenizerBase | None) -> Workload:
    """Estimate from a sample, since the model's size must be chosen before the corpus can be tokenized for it."""
    tokens = scan.examples
    if tokenizer is not None:
        sample = scan.sample[:: 1 + len(scan.sample) // 2000]
        longest_texts = [max(task.texts(record), key=len)[:100_000] for record in sample]
        tokens = max(1, len(encode_texts(tokenizer, longest_texts).values) * scan.examples // len(sample))
    return _scaled_for_stream(scan, tokens, scan.examples)


def count_workload(corpus: Corpus, machine: Machine, can_sample: bool) -> Workload:
    """Count on the tokenized examples of the first epoch."""
    scan = corpus.scan
    replicas = machine.accelerator.num_processes // machine.runtime.pipeline_stages
    return replace(
        _scaled_for_stream(scan, count_tokens(corpus.first_table), len(token_lengths(corpus.first_table))),
        room=replicas * (machine.memory / _USUAL_MEMORY if machine.memory else 1),
        validation_tokens=count_tokens(corpus.validation_table),
        validation_examples=len(scan.validation) if can_sample and not scan.is_cross_validated else 0,
    )


def count_tokens(table: TokenTable) -> int:
    """Count the tokens of a table. For a pair, the longer side counts."""
    return int(token_lengths(table).max(axis=1).sum(dtype="int64"))


def is_in_memory(scan: CorpusScan) -> bool:
    return scan.is_complete and len(scan.sample) == scan.examples


def _scaled_for_stream(scan: CorpusScan, tokens: int, examples: int) -> Workload:
    scale = 1 if scan.is_complete else max(1, _STREAM_TOKENS // tokens)
    return Workload(scale * tokens, scale * examples)
