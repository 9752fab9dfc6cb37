"""Tokenizes a corpus once, before training, into memory or into an Arrow file in the cache.

The file has one record batch, so each column maps to one flat array.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ...storage.cache import cached_entry
from ..batching.ragged import Ragged, TokenTable
from ..sources.source import DataCounts
from .corpus import Corpus, DataPosition
from .interfaces import Encoded
from .run_sources import name_of
from .scan import with_progress


def write_arrow(chunks: Iterable[TokenTable], path: Path) -> None:
    """Write the chunks as one token table. Each array first grows in a scratch file, so memory stays bounded."""
    with ExitStack() as opened:
        scratch: dict[str, IO[bytes]] = defaultdict(lambda: opened.enter_context(TemporaryFile(dir=path.parent)))
        empty_arrays: dict[str, np.ndarray] = {}  # they remember each array's dtype and row shape

        def append(key: str, array: np.ndarray) -> None:
            dtype = empty_arrays.setdefault(key, array[:0]).dtype
            scratch[key].write(array.astype(dtype, copy=False).tobytes())

        def mapped(key: str) -> np.ndarray:
            empty = empty_arrays[key]
            return np.memmap(scratch[key], empty.dtype, "r") if scratch[key].tell() else empty.flatten()

        for chunk in chunks:
            for name, column in chunk.items():
                append(name, column.flat() if isinstance(column, Ragged) else column)
                if isinstance(column, Ragged):
                    append(f"{name}.lengths", column.lengths)

        columns = {name: pa.array(mapped(name)) for name in empty_arrays if not name.endswith(".lengths")}
        for name, values in columns.items():
            if f"{name}.lengths" in empty_arrays:
                columns[name] = pa.LargeListArray.from_arrays(np.append(0, mapped(f"{name}.lengths").cumsum()), values)
            elif empty_arrays[name].ndim == 2:
                columns[name] = pa.FixedSizeListArray.from_arrays(values, empty_arrays[name].shape[1])
        batch = pa.record_batch(columns)
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)


def map_arrow(path: Path) -> TokenTable:
    """Open a file from `write_arrow` through a memory map."""
    batch = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
    table: TokenTable = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if isinstance(column, pa.LargeListArray):
            offsets = column.offsets.to_numpy()
            table[name] = Ragged(column.values.to_numpy(), offsets[:-1], offsets[1:])
        elif isinstance(column, pa.FixedSizeListArray):
            table[name] = column.values.to_numpy().reshape(len(column), -1)
        else:
            table[name] = column.to_numpy()
    return table


@dataclass(eq=False)
class TokenizedCorpus(Corpus):
    """Holds the ids of all training records, and gives a view of them for each epoch."""

    records: Iterable[Any] | None = None  # replace the records of the training data. Their ids are kept in memory.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scan.cache_key and self.records is None:
            self.stored, stored_counts = self._from_cache()
        else:
            self.stored, stored_counts = self._encode_in_memory(self.records or self._records())
        self.first_table, epoch_counts = self.encoder.epoch_view(self.stored, self.seed, 0)
        self.counts += stored_counts + epoch_counts

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        for epoch in count(start.epoch):
            table = self.encoder.epoch_view(self.stored, self.seed, epoch).table if epoch else self.first_table
            yield DataPosition(epoch), table

    def _records(self) -> Iterable[Any]:
        """Read the training records. What the reader skips has been counted by the scan."""
        records = self.scan.read_training(self.task, self.sources).records
        return with_progress(records, "Tokenizing", self.scan.examples)

    def _from_cache(self) -> Encoded:
        """Map the ids from the cache. If they are missing, write them there first, a chunk at a time."""

        def write(folder: Path) -> None:
            counts = []

            def tables() -> Iterator[TokenTable]:
                for chunk in self._encode_in_chunks(self._records()):
                    counts.append(chunk.counts)
                    yield chunk.table

            write_arrow(tables(), folder / "ids.arrow")
            (folder / "counts.json").write_text(json.dumps(sum(counts, DataCounts()).to_dict()))

        key = self.scan.cache_key, self.scan.held_out_keys, self.encoder.cache_key()
        entry = cached_entry("ids", key, f"{self.scan.examples:,} examples of {name_of(self.sources.training)}", write)
        counts = DataCounts.from_dict(json.loads((entry / "counts.json").read_bytes()))
        return Encoded(map_arrow(entry / "ids.arrow"), counts)
