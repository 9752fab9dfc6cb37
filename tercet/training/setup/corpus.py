"""Scans and tokenizes the data of a run, on every machine of a launch."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ...data.batching.ragged import Ragged, TokenTable, token_lengths
from ...data.corpus.corpus import Corpus, DataPosition, StreamedCorpus
from ...data.corpus.fingerprint import scan_or_load
from ...data.corpus.run_sources import RunSources
from ...data.corpus.scan import CorpusScan
from ...data.corpus.tokenized import TokenizedCorpus
from ...data.languages import guess_language
from ...distributed.collectives import require_same_everywhere
from ...distributed.launch import Machine
from ...errors import TercetError
from ...options.groups import DataOptions
from ...tasks.base import Processor, Task
from ...tasks.needs import MAX_QUICKLY_CROSS_VALIDATED, Tuning
from ...tasks.spec import FROZEN
from ...utils.logging import logger
from ..checkpoints.manager import Checkpoint
from .workload import is_in_memory


def scan_corpus(
    task: Task[Any], sources: RunSources, options: DataOptions, machine: Machine, checkpoint: Checkpoint | None
) -> tuple[RunSources, CorpusScan]:
    """Scan the data, and choose validation examples that training does not see. Returns the sources that are used.

    Validation data that is only a part of the training data gives way to a held-out split. A user who gives the same
    data twice means to train on all of it, and gets figures that are marked as those of training examples.
    """
    with _one_process_fills_the_cache(options, machine):
        scan = scan_or_load(task, task.scan, sources, options)
    require_same_everywhere(scan.digests, "has other data than rank 0. Give each machine the same files.")
    is_part_of_training = len(scan.seen_in_training) == len(scan.validation) <= scan.examples / 2
    was_trained_on = checkpoint and checkpoint.state["data"] == scan.digests
    if is_part_of_training and not was_trained_on:
        logger.warning("All validation examples are in the training data too, so other examples are held out.")
        return scan_corpus(task, replace(sources, validation=()), options, machine, checkpoint)
    return sources, scan.without_seen_validation()


def first_records(task: Task[Any], sources: RunSources, scan: CorpusScan, count: int | None) -> CorpusScan:
    """Keep the first `count` training records. Running text stays whole, since its examples are cut from the tokens."""
    if not count or not _has_whole_examples(task):
        return scan
    records = list(islice(scan.read_training(task, sources).records, count))
    return replace(scan, examples=len(records), sample=records)


def _has_whole_examples(task: Task[Any]) -> bool:
    return task.processor.has_one_row_per_record or task.spec.tunes_encoder


@dataclass(eq=False)
class _FirstExamples(TokenizedCorpus):
    """Gives only the first `count` examples of each epoch."""

    count: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.first_table = self._head(self.first_table)
        if self.records is None:  # the scan has counted all of the text
            self.scan = replace(self.scan, examples=len(token_lengths(self.first_table)))

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        return ((position, self._head(table)) for position, table in super().tables(start))

    def _head(self, table: TokenTable) -> TokenTable:
        rows = np.arange(min(self.count, len(token_lengths(table))))
        return {name: one.select(rows) if isinstance(one, Ragged) else one[rows] for name, one in table.items()}


def split_for_method(scan: CorpusScan, tuning: Tuning | None, is_time_limited: bool) -> CorpusScan:
    """Put the held-out examples back if a frozen encoder's head is cross-validated, which no deadline can stop."""
    if not tuning or tuning.method != FROZEN:
        return scan
    if not is_in_memory(scan):
        raise TercetError(f"--method {FROZEN} holds all examples in memory, and these are too many. Leave it out.")
    if not scan.held_out_keys or (is_time_limited and scan.examples > MAX_QUICKLY_CROSS_VALIDATED):
        return scan
    records = scan.sample + scan.validation
    return replace(
        scan, examples=len(records), sample=records, validation=records, held_out_keys=[], is_cross_validated=True
    )


def tokenize_corpus(
    task: Task[Any],
    processor: Processor[Any],
    sources: RunSources,
    scan: CorpusScan,
    options: DataOptions,
    seed: int,
    machine: Machine,
) -> Corpus:
    """Tokenize the corpus, or set up its stream, and report what had to be skipped or cut."""
    corpus: Corpus
    if options.streaming:
        # Beside a GPU, a second thread tokenizes the stream. A tokenizer keeps its truncation between calls.
        own_processor = replace(processor, tokenizer=copy.deepcopy(processor.tokenizer))
        corpus = StreamedCorpus(task, own_processor, sources, scan, seed, options.shuffle_buffer)
    elif count := options.max_train_samples:
        records = scan.sample if _has_whole_examples(task) else None
        with _one_process_fills_the_cache(options, machine):
            corpus = _FirstExamples(task, processor, sources, scan, seed, records, count)
    else:
        with _one_process_fills_the_cache(options, machine):
            corpus = TokenizedCorpus(task, processor, sources, scan, seed)
    corpus.counts.report()
    corpus.check_not_empty()
    return corpus


def detect_languages(task: Task[Any], scan: CorpusScan) -> list[str]:
    """Guess the language of each side of the records, for the model card."""
    if not task.spec.has_tokenizer:
        return []
    sides = zip(*(task.view(record).texts for record in scan.sample[:: 1 + len(scan.sample) // 500]), strict=False)
    return list(dict.fromkeys(filter(None, map(guess_language, sides))))


def _one_process_fills_the_cache(options: DataOptions, machine: Machine) -> AbstractContextManager[None]:
    """Let one process on each machine go first. The others then find the result in that machine's cache."""
    return machine.accelerator.local_main_process_first() if options.uses_cache else nullcontext()
