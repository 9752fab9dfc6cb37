"""Looks below the first rows for the values of columns that start late, as the labels of a growing sheet do."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, islice

from ..sources.resumable_stream import ResumableRows
from .table import SAMPLE_ROWS, Table, columns_of, holds_objects

_LATE_ROWS = 100_000  # an empty column's first values are looked for this far down,
_LATE_CHARACTERS = 30_000_000  # and in this much text
_ENOUGH_VALUES = 20


def with_late_values(table: Table, wanted: Collection[str]) -> Table:
    """Put later rows into the sample, if they fill columns that are nearly empty in it: labels may start late.

    Nothing more is read if one of the `wanted` columns is filled.
    """
    counts = Counter({column.name: len(column.values) for column in table.columns})
    may_gain_columns = holds_objects(table.source)

    def is_enough() -> bool:
        is_full = not may_gain_columns and min(counts.values()) >= _ENOUGH_VALUES
        return is_full or any(counts[name] >= _ENOUGH_VALUES for name in wanted)

    if len(table.sample) < SAMPLE_ROWS or is_enough() or isinstance(table.source.objects, ResumableRows):
        return table
    seen = list(islice(table.rows, SAMPLE_ROWS))
    late = []
    size = 0
    for row in islice(table.rows, _LATE_ROWS):
        seen.append(row)
        size += sum(len(str(cell)) for cell in row.cells.values())
        rare = (name for name in row.cells if counts[name] < _ENOUGH_VALUES)
        if filled := [name for name in rare if row.cells[name] not in (None, "") and not row.has_error(name)]:
            counts.update(filled)
            late.append(row)
        if size > _LATE_CHARACTERS or len(late) == SAMPLE_ROWS // 2 or (filled and is_enough()):
            break
    sample = table.sample[: SAMPLE_ROWS - len(late)] + late
    return replace(table, columns=columns_of(sample), sample=sample, rows=chain(seen, table.rows))
