"""Gives a run its examples as token ids, epoch after epoch.

A corpus is tokenized once before training, or it is streamed and tokenized one shuffle buffer at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

from ...errors import TercetError
from ...utils.iteration import chunks, prefetched
from ..batching.ragged import TokenTable, concatenate_tables, token_lengths
from ..sources.datasets import OneShotRows
from ..sources.resumable_stream import Bookmark, Cursor, ResumableRows
from ..sources.source import DataCounts
from .interfaces import AugmentsRecords, Encoded, RecordEncoder, RecordReader, encode_validation
from .run_sources import RunSources, sources_of
from .scan import CorpusScan

_CHUNK_CHARACTERS = 500_000  # the tokenizer gets this many at once, for all its threads
_AUGMENTED_CHUNK_CHARACTERS = 4_000_000  # augmenting starts with counts, which are taken once for each chunk


@dataclass(frozen=True)
class DataPosition:
    """Holds all that a resumed run needs to find its next batch."""

    epoch: int = 0
    buffer: int = 0  # the number of a stream's shuffle buffer. Other data is one buffer.
    batches: int = 0  # the number of batches that were taken from this buffer
    counts: DataCounts | None = None  # for a stream: what was skipped or cut, up to the end of this buffer
    bookmark: Bookmark | None = None  # for a stream that can seek: a row at or before the start of this buffer

    @property
    def random_key(self) -> int:
        """The number that, with the seed, decides every random draw for this buffer."""
        return self.epoch + (self.buffer << 32)

    def state_dict(self) -> dict[str, Any]:
        """Return the position as a checkpoint stores it. The two entries of `counts` add up to the whole."""
        counts = [self.counts.to_dict(), {}] if self.counts else None
        return {
            "epoch": self.epoch,
            "block": self.buffer,
            "batches": self.batches,
            "counts": counts,
            "bookmark": self.bookmark,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        counts = sum(map(DataCounts.from_dict, state["counts"]), DataCounts()) if state["counts"] else None
        return cls(state["epoch"], state["block"], state["batches"], counts, state.get("bookmark"))


@dataclass(eq=False)
class Corpus(ABC):
    """Holds the training and validation examples of a run, as token ids."""

    task: RecordReader
    encoder: RecordEncoder
    sources: RunSources
    scan: CorpusScan
    seed: int
    first_table: TokenTable = field(init=False)  # the examples of the first epoch, or of a stream's head

    def __post_init__(self) -> None:
        self.validation_table, validation_counts = encode_validation(self.encoder, self.scan.validation)
        self.counts: DataCounts = self.scan.counts + validation_counts  # all that was skipped, cut or repaired

    @abstractmethod
    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        """Yield the examples of each epoch, or of each shuffle buffer of a stream, from `start` on."""

    def check_not_empty(self) -> None:
        for name, table in (("training", self.first_table), ("validation", self.validation_table)):
            if not len(token_lengths(table)):
                raise TercetError(f"No {name} example fits. Raise --max_seq_length.")

    def _encode_in_chunks(self, records: Iterable[Any]) -> Iterator[Encoded]:
        """Tokenize a chunk at a time. The tokenizer releases the GIL, so the next chunk is read meanwhile."""

        def by_characters(limit: int) -> Iterator[list[Any]]:
            chunk: list[Any] = []
            characters = 0
            for record in records:
                chunk.append(record)
                characters += sum(map(len, self.task.texts(record)))
                if characters >= limit:
                    yield chunk
                    chunk = []
                    characters = 0
            if chunk:
                yield chunk

        ready: Iterator[Sequence[Any]] = by_characters(_CHUNK_CHARACTERS)
        if isinstance(self.encoder, AugmentsRecords):
            ready = map(self.encoder.augment, by_characters(_AUGMENTED_CHUNK_CHARACTERS))
        return map(self.encoder.encode, prefetched(ready))

    def _encode_in_memory(self, records: Iterable[Any]) -> Encoded:
        tables, counts = zip(*self._encode_in_chunks(records), strict=True)
        return Encoded(concatenate_tables(tables), sum(counts, DataCounts()))


@dataclass(eq=False)
class StreamedCorpus(Corpus):
    """Tokenizes a stream as training goes. The stream starts over at its end, unless it can be read only once."""

    buffer_size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.first_table = self._encode_buffer(self.scan.sample, 0).table

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        self.counts = start.counts or self.counts
        one_shot = [one.objects for one in sources_of(self.sources.training) if isinstance(one.objects, OneShotRows)]
        for rows in one_shot:
            rows.keeping = False
        for epoch in [0] if one_shot else count(start.epoch):
            yield from self._epoch(start if epoch == start.epoch else DataPosition(epoch))

    def _epoch(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        cursor = self._attach_cursor(start)
        records, reading_counts = self.scan.read_training(self.task, self.sources)
        earlier_counts = DataCounts()
        for position, buffer in self._buffers(records, cursor, start):
            table, encoding_counts = self._encode_buffer(buffer, position.random_key)
            new_counts = reading_counts - earlier_counts
            earlier_counts += new_counts
            counted_before_resuming = start.counts is not None and position.buffer == start.buffer
            if start.epoch == 0 and not counted_before_resuming:
                self.counts += new_counts + encoding_counts
            yield replace(position, counts=self.counts), table
        if start.epoch == 0:  # the rows that were skipped after the last record
            self.counts += reading_counts - earlier_counts

    def _attach_cursor(self, start: DataPosition) -> Cursor:
        """Give the datasets that can seek a cursor, through which they jump to `start` and report new bookmarks."""
        cursor = Cursor(head=self.scan.examples + len(self.scan.validation), goal=start.bookmark, latest=start.bookmark)
        for source in sources_of(self.sources.training):
            if isinstance(source.objects, ResumableRows):
                source.objects.cursor = cursor
        return cursor

    def _buffers(
        self, records: Iterator[Any], cursor: Cursor, start: DataPosition
    ) -> Iterator[tuple[DataPosition, list[Any]]]:
        """Yield the buffers from `start` on. What a stream cannot seek past is read again, but not tokenized."""

        def records_from_start() -> Iterator[Any]:
            for record in records:
                cursor.records += 1
                if cursor.records > start.buffer * self.buffer_size:
                    yield record

        bookmark = start.bookmark
        for number, buffer in enumerate(chunks(records_from_start(), self.buffer_size), start.buffer):
            yield DataPosition(start.epoch, number, bookmark=bookmark), buffer
            bookmark = cursor.latest

    def _encode_buffer(self, records: list[Any], random_key: int) -> Encoded:
        stored, stored_counts = self._encode_in_memory(records)
        table, view_counts = self.encoder.epoch_view(stored, self.seed, random_key)
        return Encoded(table, stored_counts + view_counts)
