"""Keeps the rows of the inputs in a temporary file, with the types of their cells, until they are written."""

import datetime
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import IO, Any, NamedTuple

from ..data.formats.cells import JsonNumber
from ..data.formats.input_rows import Inputs
from ..data.formats.rows import Line
from ..data.formats.spelled_numbers import NumberColumns
from ..data.formats.writers import Cells, to_json
from ..errors import TercetError

_TIME_TYPES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_SPELLED_NUMBER = "spelled number"
_DECODER = json.JSONDecoder(parse_float=JsonNumber, parse_constant=JsonNumber)


class StoredRow(NamedTuple):
    cells: Cells
    texts: list[str]
    line: int  # in the input's sheet. A row that comes from no sheet follows the row before it.


class StoredRows:
    """With `finds_numbers`, the columns of numbers in a CSV or TSV file come back as numbers."""

    def __init__(self, file: IO[str], finds_numbers: bool) -> None:
        self.total = 0
        self.last_line = 0
        self._file = file
        self._finds_numbers = finds_numbers
        self._number_columns = NumberColumns()
        self._columns: dict[tuple[str, int], int] = {}  # by name, and by which of the columns with that name it is

    @property
    def names(self) -> list[str]:
        """The names of all columns that any row has."""
        return [name for name, _ in self._columns]

    def store(self, inputs: Iterable[Inputs]) -> Iterator[Cells]:
        """Write the rows to the file, and yield the cells of each row as it is written."""
        for one in inputs:
            header = list(self._positions(one.names))
            has_types = one.table_source is None or one.table_source.read_sheet is not None
            for row in one.rows:
                if isinstance(row.cells, Mapping):
                    placed = dict(zip(self._positions(row.cells), row.cells.values(), strict=True))
                else:
                    numbered = self._positions(f"column_{index + 1}" for index in range(len(header), len(row.cells)))
                    placed = dict(zip(chain(header, numbered), row.cells, strict=False))
                self.total += 1
                self.last_line = row.cells.number if isinstance(row.cells, Line) else self.last_line + 1
                is_spelled = self._finds_numbers and isinstance(row.cells, Line) and not has_types
                typed = [(column, self._kind(column, value, is_spelled), value) for column, value in placed.items()]
                try:
                    print(to_json([typed, row.texts, self.last_line]), file=self._file)
                except UnicodeEncodeError as error:
                    raise TercetError(f"Row {self.total:,} has half of a surrogate pair, which is not text.") from error
                yield placed

    def load(self) -> Iterator[StoredRow]:
        self._file.seek(0)
        for typed, texts, line in map(_DECODER.decode, self._file):
            yield StoredRow({column: self._restored(column, kind, value) for column, kind, value in typed}, texts, line)

    def _positions(self, names: Iterable[Any]) -> Iterator[int]:
        seen: Counter[str] = Counter()
        for name in map(str, names):
            seen[name] += 1
            yield self._columns.setdefault((name, seen[name]), len(self._columns))

    def _kind(self, column: int, value: Any, is_spelled: bool) -> str:
        return _SPELLED_NUMBER if is_spelled and self._number_columns.add(column, value) else type(value).__name__

    def _restored(self, column: int, kind: str, value: Any) -> Any:
        if kind == _SPELLED_NUMBER and column in self._number_columns:
            return JsonNumber(value)
        return _TIME_TYPES[kind].fromisoformat(value) if kind in _TIME_TYPES else value
