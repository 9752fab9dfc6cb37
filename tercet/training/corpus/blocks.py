"""The training data as token ids, a block at a time: a whole epoch, or one shuffle buffer of a stream."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from ...data.batching.ragged import Table, concatenate_tables
from ...data.sources.counts import CountsDict
from ...data.sources.resolve import OneShotRows
from ...data.sources.resumable_stream import Bookmark, Cursor, ResumableRows
from ...utils.cache import cached_entry
from ...utils.iteration import chunks, prefetched
from ..tasks.task import Task
from .inputs import names_of, sources_of
from .survey import Survey, counted

_PART_CHARACTERS = 500_000  # that the tokenizer is given at once, for all its threads


@dataclass(frozen=True)
class Place:
    """How far training has come."""

    epoch: int = 0
    block: int = 0
    batches: int = 0  # of that block
    counts: list[CountsDict] | None = None  # of a stream up to there: the tallies of reading and of encoding
    bookmark: Bookmark | None = None  # at or before that block, in a stream that can seek

    @property
    def address(self) -> int:
        """For everything that is drawn at random in this block."""
        return self.epoch + (self.block << 32)


class Corpus(Protocol):
    first: Table  # its first block

    def blocks(self, start: Place) -> Iterator[tuple[Place, Table]]: ...


def encoded_parts(task: Task, records: Iterable[Any]) -> Iterator[Table]:
    """The next part is read while the tokenizer, which lets go of the interpreter, works on this one."""

    def parts() -> Iterator[list[Any]]:
        part, size = [], 0
        for record in records:
            part.append(record)
            if (size := size + sum(map(len, task.texts(record)))) >= _PART_CHARACTERS:
                yield part
                part, size = [], 0
        if part:
            yield part

    return map(task.encode, prefetched(parts()))


class Encoded:
    """Encoded once. With a `key`, the ids are kept in the cache and mapped from there; without one, in memory."""

    def __init__(self, task: Task, survey: Survey, key: Any) -> None:
        self.task = task

        def parts() -> Iterator[Table]:
            with task.inputs.tally.paused():  # the survey has counted what reading skips
                yield from encoded_parts(task, counted(survey.training_records(task), "Encoding", survey.examples))

        if key is None:
            self.stored = concatenate_tables(list(parts()))
        else:
            from ...data.corpus.arrow_files import map_table, write_table

            def write(folder: Path) -> None:
                write_table(parts(), folder / "ids.arrow")
                (folder / "counts.json").write_text(json.dumps(task.tally.to_dict()))

            entry = cached_entry("ids", key, f"{survey.examples:,} examples of {names_of(task.inputs.training)}", write)
            self.stored = map_table(entry / "ids.arrow")
            task.tally.restore(json.loads((entry / "counts.json").read_bytes()))
        self.first = task.arrange(self.stored, 0)

    def blocks(self, start: Place) -> Iterator[tuple[Place, Table]]:
        for epoch in count(start.epoch):
            with self.task.tally.paused():
                table = self.task.arrange(self.stored, epoch) if epoch else self.first
            yield Place(epoch), table


class Streamed:
    """Encoded as it is needed. It starts over at its end, unless it can be read only once."""

    def __init__(self, task: Task, survey: Survey) -> None:
        self.task, self.survey = task, survey
        with task.tally.paused():
            self.first = self._table(survey.sample, 0)

    def _table(self, records: list[Any], address: int) -> Table:
        return self.task.arrange(concatenate_tables(list(encoded_parts(self.task, records))), address)

    def blocks(self, start: Place) -> Iterator[tuple[Place, Table]]:
        task, tallies, settled = self.task, (self.task.inputs.tally, self.task.tally), start.counts
        once = [
            source.objects for source in sources_of(task.inputs.training) if isinstance(source.objects, OneShotRows)
        ]
        for rows in once:
            rows.keeping = False
        for epoch in [0] if once else count(start.epoch):
            for place, records in self._buffers(start if epoch == start.epoch else Place(epoch)):
                table = self._table(records, place.address)
                for tally, counts in zip(tallies, settled, strict=True) if settled else ():
                    tally.restore(counts)
                settled = settled if epoch else None  # only the first epoch counts, and each block only once
                yield replace(place, counts=[tally.to_dict() for tally in tallies]), table
            settled = settled or [tally.to_dict() for tally in tallies]

    def _buffers(self, start: Place) -> Iterator[tuple[Place, list[Any]]]:
        """To the epoch's end. What a stream cannot seek past is read again, but not encoded."""
        size, bookmark = self.task.options.shuffle_buffer, start.bookmark
        cursor = Cursor(head=self.survey.examples + len(self.survey.validation), goal=bookmark, latest=bookmark)
        for source in sources_of(self.task.inputs.training):
            if isinstance(source.objects, ResumableRows):
                source.objects.cursor = cursor

        def from_the_start() -> Iterator[Any]:
            for record in self.survey.training_records(self.task):
                cursor.records += 1
                if cursor.records > start.block * size:
                    yield record

        for block, records in enumerate(chunks(from_the_start(), size), start.block):
            yield Place(start.epoch, block, bookmark=bookmark), records
            bookmark = cursor.latest
