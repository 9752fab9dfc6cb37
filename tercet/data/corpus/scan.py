"""Scans a corpus once, for all that must be known before it can be tokenized.

The scan keeps a random sample, an example of each label, and a validation split. So memory stays bounded.
"""

import heapq
import json
import random
import time
import zlib
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ...errors import TercetError
from ...utils.logging import progress_bar
from ..sources.source import DataCounts
from .interfaces import RecordPass, RecordReader
from .run_sources import RunSources, Split, name_of

Record = TypeVar("Record")

SAMPLE_RECORDS = 200_000
SAMPLE_CHARACTERS = 30_000_000
_MAX_HELD_OUT = 1000
STREAM_HEAD = 50_000  # the number of records that are scanned of a stream
_SECONDS_BEFORE_THE_BAR = 3
_MAX_LABELS = 50_000
_ENOUGH_EXAMPLES = 400  # a stratified split aims at this many. An accuracy of 0.9 is then known to within 0.03.
_MAX_SHARE = 0.2
SEEN_IN_TRAINING = "validation examples that are in the training data too"


class RandomSample(Generic[Record]):
    """Keeps a uniform random sample. Each record draws a number, and the highest draws that fit the limits stay."""

    def __init__(self) -> None:
        self.draw = random.Random(0).random
        self.kept: list[tuple[float, int, int, Record]] = []  # a heap of draw, number, size and record
        self.seen = 0
        self.characters = 0
        self.threshold = 0.0  # the highest draw that was dropped

    def add(self, record: Record, characters: int) -> None:
        self.seen += 1
        if (draw := self.draw()) <= self.threshold:
            return
        draw = draw if characters < SAMPLE_CHARACTERS // 30 else 0.0  # a huge record must not push out the others
        heapq.heappush(self.kept, (draw, self.seen, characters, record))
        self.characters += characters
        while len(self.kept) > SAMPLE_RECORDS or (self.characters > SAMPLE_CHARACTERS and len(self.kept) > 1):
            dropped_draw, _, size, _ = heapq.heappop(self.kept)
            self.threshold = max(self.threshold, dropped_draw)
            self.characters -= size

    def numbered(self) -> list[tuple[int, Record]]:
        """Return the kept records in the order of the corpus, each with its index in the corpus."""
        return [(number - 1, record) for _, number, _, record in sorted(self.kept, key=lambda kept: kept[1])]


class HoldOut(Generic[Record]):
    """Chooses a validation split. Records with the same key are a group, which is held out whole or not at all.

    The keys with the lowest hashes are the candidates. So the choice depends neither on the seed nor on the order of
    the file, and runs can be compared.
    """

    def __init__(self) -> None:
        self.groups: dict[str, list[tuple[int, Record]]] = {}
        self.ranks: list[tuple[int, str]] = []  # a heap of the groups' negated hashes
        self.seen = 0
        self.strata: Counter[Hashable] = Counter()  # the number of records in each stratum
        self.stratum_of: dict[str, Hashable] = {}  # by key

    def add(self, key: str, record: Record, stratum: Hashable = None) -> None:
        self.seen += 1
        self.strata[stratum] += 1
        if (group := self.groups.get(key)) is None:
            # A CRC alone would rank similar keys alike; the multiplication scatters them.
            rank = (-(zlib.crc32(key.encode(errors="replace")) * 0x9E3779B1 % 2**32), key)
            if len(self.ranks) < 2 * _MAX_HELD_OUT:
                heapq.heappush(self.ranks, rank)
            elif rank > self.ranks[0]:
                _, dropped = heapq.heapreplace(self.ranks, rank)
                del self.groups[dropped], self.stratum_of[dropped]
            else:
                return
            group = self.groups[key] = []
            self.stratum_of[key] = stratum
        if len(group) <= _MAX_HELD_OUT:  # one record over the limit marks a group as too large
            group.append((self.seen, record))

    def choose(self, share: float, min_groups: int = 1) -> tuple[list[str], list[Record]]:
        """Hold out about `share` of each stratum. Returns the keys, and their records in the order of the corpus."""
        keys = [key for _, key in sorted(self.ranks, reverse=True)]
        if len(keys) < 2 * min_groups:
            raise TercetError(
                f"{len(keys)} distinct examples are too few to hold out a validation split. "
                "Add data, or give --validation_file."
            )
        total = min(_MAX_HELD_OUT, share * self.seen)
        wanted = {stratum: total * (count / self.seen) for stratum, count in self.strata.items()}
        if len(wanted) > 1:  # round, so that a rare label is scored too. It always keeps an example for training.
            wanted = {stratum: min(round(size), self.strata[stratum] - 1) for stratum, size in wanted.items()}
        held = []
        for key in keys[:-min_groups]:
            if len(self.groups[key]) <= wanted[self.stratum_of[key]]:
                held.append(key)
                wanted[self.stratum_of[key]] -= len(self.groups[key])
        if len(held) < min_groups:
            held = sorted(keys, key=lambda key: len(self.groups[key]))[:min_groups]
        if any(len(self.groups[key]) > _MAX_HELD_OUT for key in held):
            raise TercetError("Each distinct example occurs too often to be held out. Give --validation_file.")
        numbered = sorted((pair for key in held for pair in self.groups[key]), key=lambda pair: pair[0])
        return held, [record for _, record in numbered]


@dataclass(frozen=True)
class CorpusScan:
    examples: int  # the number of training records. For a stream, only its head is counted.
    sample: list[Any]  # a random sample of the training records: all of them, in a small corpus
    label_examples: list[Any]  # for each label or tag, a record that has it
    validation: list[Any]
    held_out_keys: list[str]  # the split keys of the validation records, if those come from the training data
    is_complete: bool  # whether the corpus was read to its end
    counts: DataCounts  # what the readers skipped. For a stream, this covers only the validation data.
    seen_in_training: list[int] = field(default_factory=list)  # indices of validation records that training has too
    is_cross_validated: bool = False  # whether `validation` is all the training records, each scored by its fold
    chosen_options: dict[str, Any] = field(default_factory=dict)  # values for the options that the data decides
    digests: list[str] = field(default_factory=list)  # one hash for the training data, one for validation
    cache_key: Any = None  # None in a run without a cache

    def read_training(self, task: RecordReader, sources: RunSources) -> RecordPass:
        """Read the training records again, without those that are held out."""
        records, counts = task.read(sources.training)
        if held_out := set(self.held_out_keys):
            records = (one for index, one in enumerate(records) if task.view(one).group(index) not in held_out)
        return RecordPass(records, counts)

    def without_seen_validation(self) -> Self:
        """Leave out and count the validation records that are in the training data too, unless none would remain."""
        seen = set(self.seen_in_training)
        if len(seen) == len(self.validation):
            return self
        unseen = [record for index, record in enumerate(self.validation) if index not in seen]
        counts = self.counts + DataCounts(skipped=Counter({SEEN_IN_TRAINING: len(seen)}))
        return replace(self, validation=unseen, seen_in_training=[], counts=counts)

    def save(self, path: Path) -> None:
        values = vars(self) | {"counts": self.counts.to_dict()}
        path.write_text(json.dumps(values, ensure_ascii=False, default=str), "utf-8")

    @classmethod
    def load(cls, path: Path, record_type: type) -> Self:
        values = json.loads(path.read_bytes())
        for name in ("sample", "label_examples", "validation"):
            values[name] = [record_type(*map(_lists_as_tuples, record)) for record in values[name]]
        return replace(cls(**values), counts=DataCounts.from_dict(values["counts"]))


def scan_records(
    task: RecordReader,
    sources: RunSources,
    streaming: bool,
    validation_share: float,
    min_validation_groups: int = 1,
    is_stratified: bool = False,
) -> CorpusScan:
    """Read the training data, and keep a sample, an example of each label, and the validation records."""
    sample: RandomSample[Any] = RandomSample()
    hold_out: HoldOut[Any] | None = None if sources.validation else HoldOut()
    label_examples: dict[Hashable, tuple[int, Any]] = {}
    input_hashes = array("q")
    records, counts = task.read(sources.training)
    for index, record in enumerate(with_progress(head_of_stream(records, streaming), "Reading")):
        sample.add(record, sum(map(len, task.texts(record))))
        view = task.view(record)
        if hold_out:
            hold_out.add(view.group(index), record, view.stratum if is_stratified else None)
        else:
            input_hashes.append(hash(view.input_key))
        for label in view.labels:
            if len(label_examples) < _MAX_LABELS:
                label_examples.setdefault(label, (index, record))
    if not sample.seen:
        counts.report()
        raise TercetError(f"{name_of(sources.training)} holds no usable examples.")

    if streaming:  # training reads the head again, and counts it then
        counts = DataCounts()
    if hold_out:
        if is_stratified:
            validation_share = max(validation_share, min(_MAX_SHARE, _ENOUGH_EXAMPLES / sample.seen))
        keys, validation = hold_out.choose(validation_share, min_validation_groups)
        examples = sample.seen - len(validation)
    else:
        keys = []
        validation, validation_counts = read_validation(task, sources.validation)
        examples = sample.seen
        counts += validation_counts
    held_out = set(keys)
    is_seen = np.isin([hash(task.view(record).input_key) for record in validation], input_hashes)
    return CorpusScan(
        examples=examples,
        sample=[record for index, record in sample.numbered() if task.view(record).group(index) not in held_out],
        label_examples=list(dict(label_examples.values()).values()),
        validation=validation,
        held_out_keys=keys,
        is_complete=not streaming or sample.seen < STREAM_HEAD,
        counts=counts,
        seen_in_training=np.flatnonzero(is_seen).tolist(),
    )


def head_of_stream(records: Iterator[Any], streaming: bool) -> Iterator[Any]:
    """Limit a stream to the records that are scanned. Other data is scanned whole."""
    return islice(records, STREAM_HEAD) if streaming else records


def read_validation(task: RecordReader, split: Split) -> tuple[list[Any], DataCounts]:
    """Read a whole split into memory, and refuse one that is empty."""
    records, counts = task.read(split)
    if not (validation := list(records)):
        counts.report()
        raise TercetError(f"{name_of(split)} holds no usable examples.")
    return validation, counts


def with_progress(records: Iterator[Any], title: str, total: int | None = None) -> Iterator[Any]:
    """Yield the records, with a progress bar once that has taken a few seconds.

    tqdm's own `delay` would not do: a reader's first notice would draw the bar at once.
    """
    started = time.monotonic()
    for done, record in enumerate(records, start=1):
        yield record
        if time.monotonic() - started > _SECONDS_BEFORE_THE_BAR:
            yield from progress_bar(records, desc=title, total=total, initial=done, unit=" examples", unit_scale=True)
            return


def _lists_as_tuples(value: Any) -> Any:
    return tuple(map(_lists_as_tuples, value)) if isinstance(value, list) else value
