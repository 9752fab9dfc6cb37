"""Rows with named or numbered columns, from any kind of table."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.source import Source
from .cells import NAME, TOP_ROWS, Cells, read_cells
from .objects import OBJECT_EXTENSIONS, read_objects

TABLE_EXTENSIONS = (".tsv", ".csv", ".xlsx", *OBJECT_EXTENSIONS)
_NUMBERS = [str(number) for number in range(1, 65)]


@dataclass(slots=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]  # by lower-cased column name; where there is no header, by number from "1"

    def get(self, column: str) -> Any:
        if column not in self.cells:
            raise TercetError(f"{self.where}: there is no column {column!r}, only {', '.join(self.cells)}.")
        return self.cells[column]

    def text(self, column: str) -> str:
        if type(value := self.get(column)) is str:
            return value
        if isinstance(value, bool) or not isinstance(value, str | int | float | None):
            raise TercetError(f"{self.where}: {column!r} must be text, not {type(value).__name__}.")
        return "" if value is None else str(value)

    def find(self, names: Sequence[str]) -> str | None:
        return next((name for name in names if name in self.cells), None)

    def choose(self, columns: Sequence[str]) -> list[str]:
        """The columns that a user gave by name or by number."""
        names = list(self.cells)
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        chosen = [column.lower() if column.lower() in names else numbered.get(column, column) for column in columns]
        for column in chosen:
            self.get(column)
        return chosen


def read_rows(source: Source, header_names: Collection[str] = ()) -> Iterator[Row]:
    """The rows that are not blank. A header has two cells among `header_names`; or one, if it looks the part."""
    if source.extension in OBJECT_EXTENSIONS:
        return source.each(lambda placed: object_row(*placed), read_objects(source))
    rows = (row for row in read_cells(source) if any(map(str.strip, row[1])))
    header, body = _find_header(source, list(islice(rows, TOP_ROWS)), (*header_names, *source.columns))
    # A comma too many would cut a text short. Without a header, a TSV row may have columns to spare.
    width = len(header or body[0][1]) if header or (body and source.extension == ".csv") else None
    name = str(source)

    def row(line: Cells) -> Row:
        number, cells = line
        if width and len(cells) > width and any(map(str.strip, cells[width:])):
            raise TercetError(f"{name}, line {number}: {len(cells)} columns, but the first row has {width}.")
        numbers = _NUMBERS if len(cells) <= len(_NUMBERS) else map(str, range(1, len(cells) + 1))
        return Row(f"{name}, line {number}", dict(zip(header or numbers, cells, strict=False)))

    return source.each(row, chain(body, rows))


def _find_header(
    source: Source, top: list[Cells], header_names: Collection[str]
) -> tuple[list[str] | None, list[Cells]]:
    """The column names, if there are any, and the rows below them. Shorter rows above them are a title."""
    known = {name.lower() for name in header_names if not name.isdecimal()}
    for index, (number, cells) in enumerate(top):
        names = [cell.strip().lower() for cell in cells]
        names = [joined if (joined := re.sub("[ -]", "_", name)) in known else name for name in names]  # Text A
        alone = index == 0 and (len(names) == 1 or _stands_out(cells, [row for _, row in top[1:]]))
        if len(set(names) & known) < (1 if alone else 2):
            continue
        if all(sum(map(bool, above)) < sum(map(bool, cells)) for _, above in top[:index]):
            source.say(f"line {number} is the header" + ", and what stands above it is taken for a title" * (index > 0))
            # A name that occurs again, or none, would hide a column. Those go by their numbers.
            unique = [name if name not in names[:place] else str(place + 1) for place, name in enumerate(names)]
            return unique, top[index + 1 :]
        if not any(name.isdecimal() for name in header_names):
            raise TercetError(
                f"{source}, line {number}: this looks like a header, but there are full rows above it. "
                "Remove them; or, if it is data, give --columns as numbers."
            )
    return None, top


def _stands_out(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row holds only what could be names, above a column that mostly holds something else."""
    columns = zip(*others, strict=False)
    return all(map(NAME.fullmatch, first)) and any(
        sum(not NAME.fullmatch(cell) for cell in column) > len(column) / 2 for column in columns
    )


def top_rows(source: Source, rows: Iterator[Row], count: int = 1) -> tuple[list[Row], Iterator[Row]]:
    """The first rows, by which the columns are chosen, and then all. Among several files, one may be empty."""
    top, rows = peek(rows, count)
    if not top and not source.one_of_several:
        raise TercetError(f"{source} holds no examples.")
    return top, rows


def object_row(where: str, value: Any) -> Row:
    if not isinstance(value, Mapping) or not value:
        raise TercetError(f"{where}: expected an object with named fields, not {value!r:.40}.")
    return Row(where, {str(key).lower(): cell for key, cell in value.items()})
