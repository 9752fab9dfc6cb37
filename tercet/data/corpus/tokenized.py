"""A corpus that is tokenized once, before training, into the cache or into memory.

Stores a table of ids as an Arrow file. The file has one record batch, so each column maps to one flat array.

MERGED: rewrite this docstring as one idea.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.cache import cached_entry
from ..batching.ragged import Ragged, TokenTable
from ..sources.source import DataCounts
from .corpus import Corpus, DataPosition
from .interfaces import Encoded, RecordEncoder, RecordReader
from .run_sources import RunSources, name_of
from .scan import CorpusScan, with_progress


def write_table(chunks: Iterable[TokenTable], path: Path) -> None:
    """Write the chunks as one table. Each array first grows in a scratch file, so the table is never in memory."""
    with ExitStack() as opened:
        files = {}
        empty_arrays = {}  # they remember each array's dtype and row shape
        for chunk in chunks:
            for name, column in chunk.items():
                arrays = (
                    {name: column.flat(), f"{name}.lengths": column.lengths}
                    if isinstance(column, Ragged)
                    else {name: column}
                )
                for key, array in arrays.items():
                    if key not in files:
                        files[key] = opened.enter_context(open(path.with_name(key), "wb"))
                        empty_arrays[key] = array[:0]
                    files[key].write(array.astype(empty_arrays[key].dtype, copy=False).tobytes())

    def map_scratch(key: str) -> np.ndarray:
        scratch = path.with_name(key)
        empty = empty_arrays[key]
        return np.memmap(scratch, empty.dtype, "r") if scratch.stat().st_size else empty.flatten()

    columns = {}
    for name in (key for key in empty_arrays if not key.endswith(".lengths")):
        columns[name] = pa.array(map_scratch(name))
        if f"{name}.lengths" in empty_arrays:
            offsets = np.append(0, map_scratch(f"{name}.lengths").cumsum())
            columns[name] = pa.LargeListArray.from_arrays(offsets, columns[name])
        elif empty_arrays[name].ndim == 2:
            columns[name] = pa.FixedSizeListArray.from_arrays(columns[name], empty_arrays[name].shape[1])
    batch = pa.record_batch(columns)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    del batch, columns
    for key in files:
        path.with_name(key).unlink()


def map_table(path: Path) -> TokenTable:
    """Open a file from `write_table` through a memory map."""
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


class TokenizedCorpus(Corpus):
    def __init__(
        self,
        task: RecordReader,
        encoder: RecordEncoder,
        sources: RunSources,
        scan: CorpusScan,
        seed: int,
        records: Iterable[Any] | None = None,
    ) -> None:
        """`records` replace those of the training data. They are kept in memory."""
        super().__init__(task, encoder, sources, scan, seed)
        if scan.cache_key and records is None:
            self.stored, stored_counts = self._from_cache()
        else:
            self.stored, stored_counts = self._encode_in_memory(records or self._records())
        self.first_table, epoch_counts = encoder.epoch_view(self.stored, seed, 0)
        self.counts += stored_counts + epoch_counts

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, TokenTable]]:
        for epoch in count(start.epoch):
            table = self.encoder.epoch_view(self.stored, self.seed, epoch).table if epoch else self.first_table
            yield DataPosition(epoch), table

    def _records(self) -> Iterator[Any]:
        """Read the training records. What the reader skips has been counted by the scan."""
        records = self.scan.read_training(self.task, self.sources).records
        return with_progress(records, "Tokenizing", self.scan.examples)

    def _from_cache(self) -> Encoded:
        """Map the ids from the cache, after writing them there if need be. They are never all in memory."""

        def write(folder: Path) -> None:
            counts = []

            def tables() -> Iterator[TokenTable]:
                for chunk in self._encode_in_chunks(self._records()):
                    counts.append(chunk.counts)
                    yield chunk.table

            write_table(tables(), folder / "ids.arrow")
            (folder / "counts.json").write_text(json.dumps(sum(counts, DataCounts()).to_dict()))

        key = self.scan.cache_key, self.scan.held_out_keys, self.encoder.cache_key()
        entry = cached_entry("ids", key, f"{self.scan.examples:,} examples of {name_of(self.sources.training)}", write)
        counts = DataCounts.from_dict(json.loads((entry / "counts.json").read_bytes()))
        return Encoded(map_table(entry / "ids.arrow"), counts)
