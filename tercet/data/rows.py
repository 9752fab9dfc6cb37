"""Files with columns: TSV, CSV, JSON Lines and JSON."""

import csv
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..errors import TercetError
from .lines import extension, read_lines

JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
TABLE_EXTENSIONS = (".tsv", ".csv", *JSON_EXTENSIONS)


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
    """The rows that are not blank. A first row is a header if two of its cells, or all, are among `header_names`."""
    if extension(path) in JSON_EXTENSIONS:
        for where, value in read_json(path):
            yield json_row(where, value)
        return
    header: list[str] | None = None
    rows = _csv_cells(path) if extension(path) == ".csv" else _tsv_cells(path)
    for index, (number, cells) in enumerate(row for row in rows if any(map(str.strip, row[1]))):
        where = f"{path}, line {number}"
        if index == 0:
            names = [cell.strip().lower() for cell in cells]
            if len(set(names) & {name.lower() for name in header_names}) >= min(2, len(names)):
                header = names
                continue
        if header is not None and any(map(str.strip, cells[len(header) :])):
            raise TercetError(f"{where}: {len(cells)} columns, but the header has {len(header)}.")
        yield Row(where, dict(zip(header or map(str, range(1, len(cells) + 1)), cells, strict=False)))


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


def _tsv_cells(path: str) -> Iterator[tuple[int, list[str]]]:
    """Quotes are text here: real TSV files open a text with a quote that they never close."""
    return ((number, line.split("\t")) for number, line in read_lines(path))


def _csv_cells(path: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line for _, line in read_lines(path, keep_ends=True))
    first = next(lines, "")
    csv.field_size_limit(2**31 - 1)
    unquoted = "".join(first.split('"')[::2])
    delimiter = "\t" if "\t" in unquoted else max(",;", key=unquoted.count)
    reader = csv.reader(chain([first], lines), delimiter=delimiter, strict=True)
    width = None
    try:
        for cells in reader:
            if any(cells) and len(cells) != (width := width or len(cells)):
                raise TercetError(
                    f"{path}, line {reader.line_num}: {len(cells)} columns, but the first row has {width}."
                )
            yield reader.line_num, cells
    except csv.Error as error:
        raise TercetError(f"{path}, line {reader.line_num}: invalid CSV ({error}).") from error
