"""A corpus that is tokenized once, before training, into the cache or into memory."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from ...utils.cache import cached_entry
from ..batching.ragged import Table
from ..sources.counts import DataCounts
from .corpus import Corpus
from .interfaces import Encoded, RecordEncoder, RecordReader
from .position import DataPosition
from .run_sources import RunSources, name_of
from .scan import CorpusScan, with_progress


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

    def tables(self, start: DataPosition) -> Iterator[tuple[DataPosition, Table]]:
        for epoch in count(start.epoch):
            table = self.encoder.epoch_view(self.stored, self.seed, epoch).table if epoch else self.first_table
            yield DataPosition(epoch), table

    def _records(self) -> Iterator[Any]:
        """Read the training records. What the reader skips has been counted by the scan."""
        records = self.scan.read_training(self.task, self.sources).records
        return with_progress(records, "Tokenizing", self.scan.examples)

    def _from_cache(self) -> Encoded:
        """Map the ids from the cache, after writing them there if need be. They are never all in memory."""
        from .arrow_files import map_table, write_table  # pyarrow is needed only with a cache

        def write(folder: Path) -> None:
            counts = []

            def tables() -> Iterator[Table]:
                for chunk in self._encode_in_chunks(self._records()):
                    counts.append(chunk.counts)
                    yield chunk.table

            write_table(tables(), folder / "ids.arrow")
            (folder / "counts.json").write_text(json.dumps(sum(counts, DataCounts()).to_dict()))

        key = self.scan.cache_key, self.scan.held_out_keys, self.encoder.cache_key()
        entry = cached_entry("ids", key, f"{self.scan.examples:,} examples of {name_of(self.sources.training)}", write)
        counts = DataCounts.from_dict(json.loads((entry / "counts.json").read_bytes()))
        return Encoded(map_table(entry / "ids.arrow"), counts)
