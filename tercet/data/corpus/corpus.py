"""The base of the two kinds of corpus: one that is tokenized once, and one that is streamed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from ...errors import TercetError
from ...utils.iteration import prefetched
from ..batching.ragged import Table, concatenate_tables, token_lengths
from ..sources.counts import DataCounts
from .interfaces import Encoded, RecordEncoder, RecordReader
from .position import DataPosition
from .run_sources import RunSources
from .scan import CorpusScan

_CHUNK_CHARACTERS = 500_000  # that the tokenizer gets at once, for all its threads


class Corpus(ABC):
    """The training and validation examples of a run, as token ids."""

    first_table: Table  # the examples of the first epoch, or of a stream's head

    def __init__(
        self, task: RecordReader, encoder: RecordEncoder, sources: RunSources, scan: CorpusScan, seed: int
    ) -> None:
        self.task = task
        self.encoder = encoder
        self.sources = sources
        self.scan = scan
        self.seed = seed
        self.validation_table, validation_counts = encoder.encode_validation(scan.validation)
        self.counts: DataCounts = scan.counts + validation_counts  # of all that was skipped, cut or repaired

    @abstractmethod
    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, Table]]:
        """Yield the examples of each epoch, or of each shuffle buffer of a stream, from `start` on."""

    def check_not_empty(self) -> None:
        for name, table in (("training", self.first_table), ("validation", self.validation_table)):
            if not len(token_lengths(table)):
                raise TercetError(f"No {name} example fits. Raise --max_seq_length.")

    def _encode_in_chunks(self, records: Iterable[Any]) -> Iterator[Encoded]:
        """Tokenize a chunk at a time. The tokenizer releases the GIL, so the next chunk is read meanwhile."""

        def chunks() -> Iterator[list[Any]]:
            chunk: list[Any] = []
            characters = 0
            for record in records:
                chunk.append(record)
                characters += sum(map(len, self.task.texts(record)))
                if characters >= _CHUNK_CHARACTERS:
                    yield chunk
                    chunk = []
                    characters = 0
            if chunk:
                yield chunk

        return map(self.encoder.encode, prefetched(chunks()))

    def _encode_in_memory(self, records: Iterable[Any]) -> Encoded:
        tables, counts = zip(*self._encode_in_chunks(records), strict=True)
        return Encoded(concatenate_tables(tables), sum(counts, DataCounts()))
