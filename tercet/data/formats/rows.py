"""Reads rows with named or numbered columns, from a source of any format."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.source import Source
from .base import Layout, NumberedCells
from .cells import POSSIBLE_COLUMN_NAME
from .registry import find_format

_HEADER_SEARCH_ROWS = 10
_COLUMN_NUMBERS = [str(number) for number in range(1, 65)]


@dataclass(slots=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]  # by column name in lower case; without a header, by number from "1"

    def get(self, column: str) -> Any:
        if column not in self.cells:
            raise TercetError(f"{self.where}: there is no column {column!r}, only {', '.join(self.cells)}.")
        return self.cells[column]

    def text(self, column: str) -> str:
        """Return a cell as text. A number is converted, and None is empty."""
        if type(value := self.get(column)) is str:
            return value
        if isinstance(value, bool) or not isinstance(value, str | int | float | None):
            raise TercetError(f"{self.where}: {column!r} must be text, not {type(value).__name__}.")
        return "" if value is None else str(value)

    def find_column(self, names: Sequence[str]) -> str | None:
        """Return the first of `names` that is a column of this row."""
        return next((name for name in names if name in self.cells), None)

    def resolve_columns(self, columns: Sequence[str]) -> list[str]:
        """Return the names of the columns that the user gave by name or by number."""
        names = list(self.cells)
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        chosen = [column.lower() if column.lower() in names else numbered.get(column, column) for column in columns]
        if len(set(chosen)) < len(set(columns)) and numbered.keys() >= set(columns):
            chosen = [numbered[column] for column in columns]  # "1,2" must not give one column twice if names are 0, 1
        for column in chosen:
            self.get(column)  # raises if the column is missing
        return chosen


def has_columns(source: Source) -> bool:
    """Return whether the source is a table or holds objects, and is not just lines of text."""
    return find_format(source).layout is not Layout.LINES


def holds_objects(source: Source) -> bool:
    """Return whether each row names its own fields, as in JSON. Only such rows can hold lists."""
    return find_format(source).layout is Layout.OBJECTS


def read_rows(source: Source, header_names: Collection[str] = ()) -> Iterator[Row]:
    """Yield the rows that are not blank. `header_names` are the column names by which a header is recognized."""
    file_format = find_format(source)
    if file_format.layout is Layout.OBJECTS:
        return source.map_rows(lambda located: object_row(*located), file_format.read(source))
    lines = (line for line in file_format.read(source) if any(map(str.strip, line[1])))
    header, body = _find_header(source, list(islice(lines, _HEADER_SEARCH_ROWS)), (*header_names, *source.columns))
    width = None  # without a header, a row of a TSV file may have spare columns
    if header:
        width = len(header)
    elif body and file_format.equal_row_lengths:  # in a CSV file, one comma too many would cut a text short
        width = len(body[0][1])
    name = str(source)

    def to_row(line: NumberedCells) -> Row:
        number, cells = line
        if width and len(cells) > width and any(map(str.strip, cells[width:])):
            raise TercetError(f"{name}, line {number}: {len(cells)} columns, but the first row has {width}.")
        numbers = _COLUMN_NUMBERS if len(cells) <= len(_COLUMN_NUMBERS) else map(str, range(1, len(cells) + 1))
        return Row(f"{name}, line {number}", dict(zip(header or numbers, cells, strict=False)))

    return source.map_rows(to_row, chain(body, lines))


def count_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell)


def _find_header(
    source: Source, top: list[NumberedCells], header_names: Collection[str]
) -> tuple[list[str] | None, list[NumberedCells]]:
    """Return the column names, or None, and the rows below them. Shorter rows above a header are a title.

    A header has two of `header_names`. In the first row one name is enough, if the row has only one cell or looks
    different from the rows below.
    """
    known = {name.lower() for name in header_names if not name.isdecimal()}
    for index, (number, cells) in enumerate(top):
        names = [cell.strip().lower() for cell in cells]
        names = [joined if (joined := re.sub("[ -]", "_", name)) in known else name for name in names]  # "Text A"
        one_is_enough = index == 0 and (len(names) == 1 or _looks_like_header(cells, [row for _, row in top[1:]]))
        if len(set(names) & known) < (1 if one_is_enough else 2):
            continue
        if all(count_filled(above) < count_filled(cells) for _, above in top[:index]):
            about_title = ", and the lines above it are skipped as a title" if index else ""
            source.say(f"line {number} is the header{about_title}")
            # A repeated name would hide a column, so such a column is named by its number.
            unique = [name if name not in names[:column] else str(column + 1) for column, name in enumerate(names)]
            return unique, top[index + 1 :]
        if not any(name.isdecimal() for name in header_names):
            raise TercetError(
                f"{source}, line {number}: this looks like a header, but there are full rows above it. "
                "Remove those rows. If this line is data, give --columns as numbers."
            )
    return None, top


def _looks_like_header(first: list[str], below: list[list[str]]) -> bool:
    """Return whether every cell of `first` could be a name, while most cells of some column below could not."""
    is_name = POSSIBLE_COLUMN_NAME.fullmatch
    columns = zip(*below, strict=False)
    return all(map(is_name, first)) and any(
        sum(1 for cell in column if not is_name(cell)) > len(column) / 2 for column in columns
    )


def peek_rows(source: Source, rows: Iterator[Row], count: int = 1) -> tuple[list[Row], Iterator[Row]]:
    """Return the first rows, and then all rows. An empty source is an error, unless it is one of several files."""
    first, rows = peek(rows, count)
    if not first and not source.one_of_several:
        raise TercetError(f"{source} holds no examples.")
    return first, rows


def object_row(where: str, value: Any) -> Row:
    """Make a row from a JSON object or a dict."""
    if not isinstance(value, Mapping) or not value:
        raise TercetError(f"{where}: expected an object with named fields, not {value!r:.40}.")
    return Row(where, {str(key).lower(): cell for key, cell in value.items()})
