"""Declares what a corpus needs from a task. `tasks/base.py` implements and explains these methods."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..batching.ragged import TokenTable
from ..sources.source import DataCounts
from .run_sources import Split


class RecordPass(NamedTuple):
    """Holds one pass over a split. `counts` is complete when `records` is exhausted."""

    records: Iterator[Any]
    counts: DataCounts


class Encoded(NamedTuple):
    """Holds examples as token ids, with the counts of the input that had to be skipped or cut to make them."""

    table: TokenTable
    counts: DataCounts


class RecordView(NamedTuple):
    """Describes a record in terms that every task shares."""

    texts: Sequence[str]  # as the user wrote them, without any template
    split_key: str | None  # records with one key are never divided between training and validation. None: no group.
    input_key: Hashable  # what the model is given. A validation record with the key of a training record is not new.
    labels: Sequence[Hashable] = ()  # `tercet data` counts them, and `describe` gets a record with each
    stratum: Hashable = None  # a stratified split holds out the same share of each stratum

    def group(self, index: int) -> str:
        """Return the split key. A record without one is a group of its own, named by its `index` in the corpus."""
        return str(index) if self.split_key is None else self.split_key


class RecordReader(Protocol):
    @property
    def record_type(self) -> type: ...

    def read(self, split: Split) -> RecordPass: ...

    def texts(self, record: Any) -> Sequence[str]: ...

    def view(self, record: Any) -> RecordView: ...


class RecordEncoder(Protocol):
    def encode(self, records: Sequence[Any], validation: bool = False) -> Encoded: ...

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded: ...

    def cache_key(self) -> Any: ...


@runtime_checkable
class AugmentsRecords(Protocol):
    """An encoder that changes some training records before it encodes them."""

    def augment(self, records: Sequence[Any]) -> Sequence[Any]:
        """Return as many records. This runs beside `encode`, so it must not use the tokenizer."""


def encode_validation(encoder: RecordEncoder, records: Sequence[Any]) -> Encoded:
    """Encode validation records into examples that are the same for every seed and epoch."""
    stored, stored_counts = encoder.encode(records, validation=True)
    table, view_counts = encoder.epoch_view(stored, 0, None)
    return Encoded(table, stored_counts + view_counts)
