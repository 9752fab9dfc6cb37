"""A corpus that is tokenized during training, one shuffle buffer at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from ...utils.iteration import chunks
from ..batching.ragged import Table
from ..sources.counts import DataCounts
from ..sources.datasets import OneShotRows
from ..sources.resumable_stream import Cursor, ResumableRows
from .corpus import Corpus
from .interfaces import Encoded, RecordEncoder, RecordReader
from .position import DataPosition
from .run_sources import RunSources, sources_of
from .scan import CorpusScan


class StreamedCorpus(Corpus):
    """A stream starts over at its end, unless it can be read only once. `counts` grows during the first epoch."""

    def __init__(
        self,
        task: RecordReader,
        encoder: RecordEncoder,
        sources: RunSources,
        scan: CorpusScan,
        seed: int,
        buffer_size: int,
    ) -> None:
        super().__init__(task, encoder, sources, scan, seed)
        self.buffer_size = buffer_size
        self.first_table = self._encode_buffer(scan.sample, 0).table

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, Table]]:
        self.counts = start.counts or self.counts
        one_shot = [one.objects for one in sources_of(self.sources.training) if isinstance(one.objects, OneShotRows)]
        for rows in one_shot:
            rows.keeping = False
        for epoch in [0] if one_shot else count(start.epoch):
            yield from self._epoch(start if epoch == start.epoch else DataPosition(epoch))

    def _epoch(self, start: DataPosition) -> Iterator[tuple[DataPosition, Table]]:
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
