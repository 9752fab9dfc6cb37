"""Files with columns: TSV, CSV, JSON Lines and JSON."""

import csv
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ..errors import TercetError
from ..notices import notify
from .lines import extension, read_lines

JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
TABLE_EXTENSIONS = (".tsv", ".csv", *JSON_EXTENSIONS)

_TOP_ROWS = 10  # in which the header and the delimiter are looked for
_ALL_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')

Cells = tuple[int, list[str]]  # a line number, and the row that ends there


@dataclass
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]  # by lower-cased column name; where there is no header, by number from "1"

    def get(self, column: str) -> Any:
        if column not in self.cells:
            raise TercetError(f"{self.where}: there is no column {column!r}, only {', '.join(self.cells)}.")
        return self.cells[column]

    def text(self, column: str) -> str:
        value = self.get(column)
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


def read_rows(path: str, header_names: Collection[str] = ()) -> Iterator[Row]:
    """The rows that are not blank. A header is a row in which two cells, or all, are among `header_names`."""
    if extension(path) in JSON_EXTENSIONS:
        for where, value in read_json(path):
            yield json_row(where, value)
        return
    rows = (row for row in _cells(path) if any(map(str.strip, row[1])))
    top = list(islice(rows, _TOP_ROWS))
    header, body = _find_header(path, top, header_names)
    for number, cells in chain(body, rows):
        where = f"{path}, line {number}"
        # A comma too many would cut a text short. Without a header, a TSV row may have columns to spare.
        width = len(header or body[0][1])
        if (header or extension(path) == ".csv") and any(map(str.strip, cells[width:])):
            raise TercetError(f"{where}: {len(cells)} columns, but the first row has {width}.")
        yield Row(where, dict(zip(header or map(str, range(1, len(cells) + 1)), cells, strict=False)))


def _find_header(path: str, top: list[Cells], header_names: Collection[str]) -> tuple[list[str] | None, list[Cells]]:
    """The column names, if there are any, and the rows below them. Shorter rows above them are a title."""
    known = {name.lower() for name in header_names if not name.isdecimal()}
    for index, (number, cells) in enumerate(top):
        names = [cell.strip().lower() for cell in cells]
        if len(set(names) & known) < (2 if index else min(2, len(names))):
            continue
        if all(sum(map(bool, above)) < sum(map(bool, cells)) for _, above in top[:index]):
            if index:
                notify(f"{path}: line {number} is the header, and what stands above it is taken for a title.")
            return names, top[index + 1 :]
        if not any(name.isdecimal() for name in header_names):
            raise TercetError(
                f"{path}, line {number}: this looks like a header, but there are full rows above it. "
                "Remove them; or, if it is data, give --columns as numbers."
            )
    return None, top


def first_and_all(rows: Iterator[Row], path: str) -> tuple[Row, Iterator[Row]]:
    if (first := next(rows, None)) is None:
        raise TercetError(f"{path} holds no examples.")
    return first, chain([first], rows)


def json_row(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise TercetError(f"{where}: expected a JSON object, not {type(value).__name__}.")
    return Row(where, {key.lower(): cell for key, cell in value.items()})


def read_json(path: str) -> Iterator[tuple[str, Any]]:
    """The values of a JSON Lines file, or the items of one JSON document, each with its place."""
    lines = ((number, line) for number, line in read_lines(path) if line.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and (line.lstrip().startswith("[") or not line.rstrip().endswith("}")):
            rest = {number: line, **dict(lines)}
            document = parse_json("\n".join(rest.get(place, "") for place in range(1, max(rest) + 1)), path, 1)
            for item, value in enumerate(document if isinstance(document, list) else [document], start=1):
                yield f"{path}, item {item}", value
            return
        yield f"{path}, line {number}", parse_json(line, path, number)


def parse_json(text: str, path: str, first_line: int) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():  # half of a surrogate pair is valid JSON, but is not text
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        raise TercetError(f"{path}, line {first_line + error.lineno - 1}: invalid JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise TercetError(f"{path}, line {first_line}: unreadable JSON ({error}).") from error


def _cells(path: str) -> Iterator[Cells]:
    lines = read_lines(path, keep_ends=True)
    top = list(islice(lines, _TOP_ROWS))
    sample = [line.rstrip("\n") for _, line in top if line.strip()]
    if extension(path) == ".csv":
        unquoted = "".join("".join(sample).split('"')[::2])
        on_every_row = [sign for sign in "\t;," if all(sign in line for line in sample)]
        delimiter = max(
            on_every_row or "\t,;", key=lambda sign: (sign == "\t" and sign in unquoted, unquoted.count(sign))
        )
        return _quoted_cells(path, chain(top, lines), delimiter)
    if len(sample) > 1 and all(map(_ALL_QUOTED.fullmatch, sample)):
        notify(f"{path}: every cell is in quotes, which are taken off.")
        return _quoted_cells(path, chain(top, lines), "\t")
    # Otherwise quotes are text: real TSV files open a text with a quote that they never close.
    return ((number, line.removesuffix("\n").split("\t")) for number, line in chain(top, lines))


def _quoted_cells(path: str, lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[Cells]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            if reader.line_num > 1 or "".join(cells).rstrip(",;") != "sep=":  # Excel's note of its delimiter
                yield reader.line_num, cells
    except csv.Error as error:
        raise TercetError(f"{path}, line {reader.line_num}: invalid CSV ({error}).") from error
