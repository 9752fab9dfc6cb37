"""Reads rows that come from no file: from a dataset, a DataFrame, a list or a generator."""

from collections.abc import Iterator
from typing import Any

from ..sources.resumable_stream import ResumableRows
from ..sources.source import Source
from .base import Format, Layout, LocatedObject


def _read_dataset(source: Source) -> Iterator[LocatedObject]:
    assert source.objects is not None
    if isinstance(source.objects, ResumableRows):
        numbered = source.objects.numbered()
    else:
        numbered = enumerate(source.objects(), start=1)
    return ((f"{source}, row {number}", name_fields(row)) for number, row in numbered)


def name_fields(row: Any) -> Any:
    """Give a bare string the column name `text`, and number the cells of a tuple or list from 1."""
    if isinstance(row, str):
        return {"text": row}
    if isinstance(row, list | tuple):
        return {str(number): cell for number, cell in enumerate(row, start=1)}
    return row


DATASET = Format("dataset", (), Layout.OBJECTS, _read_dataset)
