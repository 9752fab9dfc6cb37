"""Keeps the scoring of a fine-tuned model inside `--max_minutes`. It can take longer than the training."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..data.batching.ragged import TokenTable, plan_batches, token_lengths
from ..data.corpus.corpus import Corpus
from ..data.corpus.scan import CorpusScan
from ..distributed.launch import Machine
from ..modeling.flops import FORWARD_SHARE, TokenFlops
from ..tasks.base import VALIDATION_BATCH_TOKENS, Processor
from ..utils.hardware import autocast
from ..utils.logging import logger
from .setup.workload import count_tokens

_SCORING_SHARE = 0.2  # of the time limit, for scoring the validation examples
_MIN_EXAMPLES = 200
_PROBE_TOKENS = 3000
_SECONDS_TO_FINISH = 2.0  # the verdict, the card and the exit
_SECONDS_PER_WEIGHT = 3e-8  # to write the last checkpoint and the model


def scoring_precision(machine: Machine, is_hurried: bool) -> AbstractContextManager[None]:
    """Score in fp32, as `tercet evaluate` does, unless time is short. Then score in the precision of training."""
    return autocast(machine.accelerator.device, machine.runtime.precision) if is_hurried else nullcontext()


def affordable_examples(processor: Processor[Any], config: TercetConfig, scan: CorpusScan, flops: float) -> int | None:
    """Return how many validation examples can be scored, or None if all can."""
    sample = scan.validation[:: 1 + len(scan.validation) // 100]
    tokens = count_tokens(processor.encode_validation(sample).table) / len(sample)
    example_flops = tokens * FORWARD_SHARE * TokenFlops.of_shape(config.to_dict()).in_blocks()
    affordable = max(_MIN_EXAMPLES, int(_SCORING_SHARE * flops / example_flops))
    return affordable if affordable < len(scan.validation) else None


def limit_validation(scan: CorpusScan, examples: int | None) -> CorpusScan:
    """Keep a fixed random sample of the validation examples."""
    total = len(scan.validation)
    if not examples or examples >= total or scan.is_cross_validated:
        return scan
    logger.warning(f"{examples:,} of the {total:,} validation examples are scored. For all: --max_eval_samples 0")
    kept = np.sort(np.random.default_rng(0).permutation(total)[:examples])
    return replace(scan, validation=[scan.validation[index] for index in kept])


def seconds_to_finish(model: PreTrainedModel, processor: Processor[Any], corpus: Corpus, passes: int) -> float:
    """Estimate the time for `passes` over the validation examples and for saving, by scoring a few examples."""
    records = corpus.scan.validation
    sample = records[:: max(1, count_tokens(corpus.validation_table) // _PROBE_TOKENS)]
    processor.validate(model, sample[:2], processor.encode_validation(sample[:2]).table)  # loads the libraries
    table = processor.encode_validation(sample).table
    began = time.monotonic()
    processor.validate(model, sample, table)
    scoring = (time.monotonic() - began) * _padded_tokens(corpus.validation_table) / _padded_tokens(table)
    return passes * scoring + _SECONDS_TO_FINISH + _SECONDS_PER_WEIGHT * model.num_parameters()


def _padded_tokens(table: TokenTable) -> int:
    lengths = token_lengths(table)
    return sum(len(rows) * int(lengths[rows].max()) for rows in plan_batches(lengths, VALIDATION_BATCH_TOKENS))
