"""Opens a source of any format as a table: rows with named or numbered cells, and what each column holds."""

import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..cells import LIST_SEPARATOR, NUMBER, could_be_a_name, is_error_value
from ..formats.base import BLANK_LINE, Layout, NumberedCells
from ..formats.registry import find_format
from ..sources.lines import first_bytes
from ..sources.source import DataCounts, SilentNotices, Source
from .columns import Column, main_script
from .header import find_header
from .paths import Path, Texts, inner_paths, parse_name, resolve_names

SAMPLE_ROWS = 1000  # the header and the columns are judged from this many rows
_SHOWN_COLUMNS = 30
_EXAMPLE_CHARACTERS = 40
_SHOWN_CHOICES = 4
_TRIED_CHOICES = 16
_LISTED_ROWS = 20  # the paths into objects are listed from this many rows


class Line(list[Any]):
    """Holds the cells of one row, and the row's line number in its file or sheet."""

    def __init__(self, number: int, cells: Iterable[Any]) -> None:
        super().__init__(cells)
        self.number = number


@dataclass(slots=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]  # by column name in lower case; without a header, by number from "1"
    original: Any = None  # on request: a `Line` of the cells with their types, or the object with its own field names
    table_columns: Sequence[str] = ()  # the names of all columns of the table. A short row lacks the last ones.

    def get(self, column: str) -> Any:
        if column not in self.cells:
            message = f"{self.where}: there is no column {column!r}, only {', '.join(self.cells)}."
            if column in self.table_columns:
                message += " The line is shorter than the first row: look for a lost delimiter or a line break."
            raise TercetError(message)
        return self.cells[column]

    def text(self, column: str) -> str:
        """Return a cell as text. A number is converted, and None or an error such as #N/A is empty."""
        if isinstance(value := self.get(column), str):
            return "" if is_error_value(value) else str(value)
        if isinstance(value, Texts):
            return "\n".join(value)
        if isinstance(value, bool) or not isinstance(value, int | float | None):
            raise TercetError(f"{self.where}: {column!r} must be text, not {type(value).__name__}.")
        return "" if value is None else str(value)

    def has_error(self, column: str) -> bool:
        """Return whether a cell holds a spreadsheet's error, such as #N/A."""
        return is_error_value(self.cells.get(column))

    def find_column(self, names: Sequence[str]) -> str | None:
        """Return the first of `names` that is a column of this row."""
        return next((name for name in names if name in self.cells), None)


@dataclass(frozen=True)
class Table:
    source: Source
    header: list[str] | None  # as it is written; None for objects, and for a table without a header
    columns: list[Column]  # empty if the source has no rows
    sample: list[Row]  # the first rows
    rows: Iterator[Row]  # all rows, including the sample
    made_from: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for a path or a join: its real columns

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def resolve(self, given: Sequence[str]) -> list[str]:
        """Return the names of the columns that the user gave by name or by number."""
        names = [column.name for column in self.columns]
        chosen = [_spell(parse_name(name, names)) or name for name in resolve_names(names, given)]
        if missing := [name for name in chosen if name not in names]:
            known = ", ".join(islice(dict.fromkeys([*names, *self.inner_paths()]), _SHOWN_COLUMNS))
            raise self.refusal(f"there is no column {missing[0]!r}, only {known}")
        return chosen

    def inner_paths(self) -> list[str]:
        """Return the paths to the values inside the objects of the first rows."""
        return [path for column in self.columns for path in inner_paths(column.name, column.cells[:_LISTED_ROWS])]

    def suggest(self, choices: Iterable[Sequence[str]], flag: str = "columns") -> list[str]:
        """Return a line such as `--columns a,b` for each of the first choices with which the task finds examples."""
        tried = islice(dict.fromkeys(",".join(map(self._typed, names)) for names in choices), _TRIED_CHOICES)
        working = (value for value in tried if _gives_examples(self.source, {flag: LIST_SEPARATOR.split(value)}))
        return [f"--{flag} {shlex.quote(value)}" for value in islice(working, _SHOWN_CHOICES)]

    def _typed(self, name: str) -> str:
        """Return a column's name, or its number if the name cannot be typed. The same holds for a path's start."""
        if name.isprintable() and name[:1] not in "-" and not LIST_SEPARATOR.search(name) and "+" not in name:
            return name
        heads = [column for column in self.columns if f"{name}.".startswith(f"{column.name}.")]
        head = max(heads, key=lambda column: len(column.name), default=None)
        return f"{head.number}{name[len(head.name) :]}" if head and head.name not in self.made_from else name

    def refusal(self, problem: str, advice: str = "") -> TercetError:
        """Return an error that states the problem, shows each column with its kind and an example, and advises."""
        sentence = problem if problem.endswith("?") else f"{problem}."
        lines = [f"{self.sample[0].where if self.sample else self.source}: {sentence} The columns are:"]
        for column in self.columns[:_SHOWN_COLUMNS]:
            name = "" if column.name == str(column.number) else f" {column.name!r:.{_EXAMPLE_CHARACTERS}}"
            example = f", such as {column.values[0][:_EXAMPLE_CHARACTERS]!r}" if column.values else ""
            lines.append(f"  {column.number}{name}: {column.kind}{example}")
        if len(self.columns) > _SHOWN_COLUMNS:
            lines.append(f"  and {len(self.columns) - _SHOWN_COLUMNS:,} more")
        return TercetError("\n".join([*lines, advice]).rstrip())


def open_table(
    source: Source,
    usual_names: Collection[str] = (),
    reshape: Callable[[Row], Row] | None = None,
    every_row: bool = False,
) -> Table:
    """Read the top of a source, and find what each column holds.

    Args:
        source: A file of any format, or rows in memory. An empty one is an error, unless it is one of several files.
        usual_names: Names of columns that help to find the header.
        reshape: Changes each row before it is looked at, for example to lift the fields of a nested object.
        every_row: Keep blank rows too, and give each row its `original` cells. An empty source is then no error.
    """
    header, rows = read_header_and_rows(source, usual_names, every_row)
    return as_table(source, header, source.map_rows(reshape, rows) if reshape else rows, may_be_empty=every_row)


def as_table(source: Source, header: list[str] | None, rows: Iterator[Row], may_be_empty: bool = False) -> Table:
    """Make a table from rows that the caller has read, and find what each column holds."""
    sample, rows = peek(rows, SAMPLE_ROWS)
    if not sample and not source.one_of_several and not may_be_empty:
        raise TercetError(f"{source} holds no examples.")
    if len(sample) == 1 and source.split == "train" and header is None and _may_be_only_a_header(source, sample[0]):
        raise TercetError(
            f"{source} holds no examples, if its only row names the columns. If it is data, pass --header false."
        )
    table = Table(source, header, columns_of(sample), sample, rows)
    if source.columns:
        return with_named_columns(table, source.columns)
    earlier = source.model_columns or source.notices.columns
    return with_named_columns(table, [column["name"] for column in earlier if column["role"]], is_remembered=True)


def _may_be_only_a_header(source: Source, row: Row) -> bool:
    if source.header is not None or source.one_of_several or find_format(source).layout is not Layout.TABLE:
        return False
    cells = list(map(str, row.cells.values()))
    are_names = all(could_be_a_name(cell) and not NUMBER.fullmatch(cell) for cell in cells)
    return are_names and len(set(map(main_script, cells))) == 1


def columns_of(sample: Sequence[Row]) -> list[Column]:
    names = dict.fromkeys(name for row in sample for name in row.cells)
    return [
        Column(name, number, [None if row.has_error(name) else row.cells.get(name) for row in sample])
        for number, name in enumerate(names, start=1)
    ]


def with_named_columns(table: Table, given: Sequence[str], is_remembered: bool = False) -> Table:
    """Add a column for each path and each join among the names, and let a named list of strings count as a text.

    Objects may lack a part of a join that `is_remembered` from other data.
    """
    names = [column.name for column in table.columns]
    lists = [column.name for column in table.columns if any(isinstance(cell, list) for cell in column.cells)]
    made: dict[str, list[Path]] = {}
    for name in given:
        parts = parse_name(name, names)
        paths = [path for path in parts if path]
        if len(paths) < len(parts) and not (paths and is_remembered and holds_objects(table.source)):
            continue
        is_found = all(any(path.follow(row.cells) is not None for row in table.sample) for path in paths if path.keys)
        if is_found and (len(parts) > 1 or paths[0].keys or paths[0].column in lists):
            made[_spell(parts) or name] = paths
    if not made:
        return table

    def extend(row: Row) -> Row:
        cells = dict(row.cells)
        for name, paths in made.items():
            values = {str(path): path.follow(row.cells) for path in paths}
            if len(paths) > 1:
                cells[name] = "\n".join(filter(None, map(str.strip, map(Row(row.where, values).text, values))))
            elif name in cells or name not in names:
                (cells[name],) = values.values()
        return Row(row.where, cells, row.original, row.table_columns)

    sample, rows = peek(table.source.map_rows(extend, table.rows), SAMPLE_ROWS)
    made_from = {name: [path.column for path in paths] for name, paths in made.items() if name not in names}
    columns = sorted(columns_of(sample), key=lambda column: column.name in made_from)
    columns = [replace(column, number=number) for number, column in enumerate(columns, start=1)]
    return Table(table.source, table.header, columns, sample, rows, made_from)


def _spell(parts: Sequence[Path | None]) -> str | None:
    """Return the name of the column that these paths make, or None if one of them is unknown."""
    return None if None in parts else "+".join(map(str, parts))


def _gives_examples(source: Source, options: Mapping[str, Any]) -> bool:
    """Read the top of a source with other options, unseen by the user. A pipe cannot be tried, and passes."""
    if isinstance(source.notices, SilentNotices):  # a trial's own advice is never shown
        return False
    if source.reader is None or not (source.objects or os.path.isfile(source.name)):
        return True
    trial = replace(source, counts=DataCounts(), notices=SilentNotices(), **options)
    try:
        return bool(list(islice(source.reader(trial), SAMPLE_ROWS)))
    except TercetError:
        return False


def has_columns(source: Source) -> bool:
    """Return whether the source is a table or holds objects, and is not just lines of text."""
    return find_format(source).layout is not Layout.LINES


def is_delimited(source: Source) -> bool:
    """Return whether a plain file is a table: an option says so, or each of its first lines has a TAB."""
    lines = [line for line in first_bytes(source).split(b"\n")[:-1] if line.strip(b"\0\r ")]
    return bool(source.delimiter or source.header or (lines and all(b"\t" in line.strip() for line in lines)))


def holds_objects(source: Source) -> bool:
    """Return whether each row names its own fields, as in JSON. Only such rows can hold lists."""
    return find_format(source).layout is Layout.OBJECTS


def read_rows(source: Source, header_names: Collection[str] = ()) -> Iterator[Row]:
    """Yield the rows that are not blank. `header_names` are usual names of columns, which help to find a header."""
    return read_header_and_rows(source, header_names)[1]


def read_header_and_rows(
    source: Source, header_names: Collection[str] = (), every_row: bool = False
) -> tuple[list[str] | None, Iterator[Row]]:
    """Return the header as it is written, or None, and the rows below it.

    With `every_row`, blank rows and repeated headers are kept, short rows are filled up, and `Row.original` is set.
    """
    file_format = find_format(source)
    if file_format.layout is Layout.OBJECTS:
        objects = file_format.read(source)
        if every_row:
            return None, source.map_rows(lambda located: _original_object_row(*located), objects)
        filled = (located for located in objects if located[1] is not BLANK_LINE)
        return None, source.map_rows(lambda located: object_row(*located), filled)
    lines = file_format.read(source)
    if not every_row:
        lines = (line for line in lines if any(map(str.strip, line[1])))
    first_lines, lines = peek(lines, SAMPLE_ROWS)
    top = [line for line in first_lines if any(map(str.strip, line[1]))]
    index = find_header(source, top, header_names)
    if index is None:
        width = len(top[0][1]) if top else 1
        # A row of a TSV file may have spare columns. In a CSV file, one comma too many would cut a text short.
        return None, _to_rows(source, lines, numbered_names(width), file_format.equal_row_lengths, every_row)
    number, header = top[index]
    source.say(f"line {number} is the header{', and the lines above it are skipped as a title' if index else ''}")
    lines = dropwhile(lambda line: line[0] <= number, lines)
    if not every_row:
        lines = _without_repeated_headers(source, lines, header)
    return Line(number, header), _to_rows(source, lines, unique_names(header), True, every_row)


def _to_rows(
    source: Source, lines: Iterator[NumberedCells], names: list[str], is_strict: bool, every_row: bool
) -> Iterator[Row]:
    file_name = str(source)
    width = len(names)

    def to_row(line: NumberedCells) -> Row:
        number, cells = line
        keys = names
        if len(cells) > width and any(map(str.strip, cells[width:])):
            if is_strict:
                raise TercetError(f"{file_name}, line {number}: {len(cells)} columns, but the first row has {width}.")
            keys = numbered_names(len(cells))
        return Row(f"{file_name}, line {number}", dict(zip(keys, cells, strict=False)), table_columns=names)

    def to_whole_row(line: NumberedCells) -> Row:
        cells = line[1] + [""] * (width - len(line[1]))
        row = to_row((line[0], cells))
        row.original = Line(line[0], (getattr(cell, "value", cell) for cell in cells[: len(row.cells)]))
        return row

    return source.map_rows(to_whole_row if every_row else to_row, lines)


def numbered_names(count: int) -> list[str]:
    """Return the names of the columns in a table without a header."""
    return [str(number) for number in range(1, count + 1)]


def unique_names(header: Sequence[str]) -> list[str]:
    """Return the names in lower case. A repeated name would hide a column, so such a column gets its number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, start=1):
        choices = (cell.strip().lower(), str(number), f"column {number}")
        names[next((name for name in choices if name not in names), f"{cell} {number}")] = None
    return list(names)


def _without_repeated_headers(
    source: Source, lines: Iterator[NumberedCells], header: list[str]
) -> Iterator[NumberedCells]:
    """Leave out the headers of files that were joined. Below a header of one word, that word may be a text."""
    copies = [header, ["\ufeff" + header[0], *header[1:]]] if len(header) > 1 else []
    for line in lines:
        if line[1] in copies:
            source.counts.skipped["rows that repeat the header"] += 1
        else:
            yield line


def object_row(where: str, value: Any) -> Row:
    """Make a row from a JSON object or a dict."""
    if not isinstance(value, Mapping) or not value:
        raise TercetError(f"{where}: expected an object with named fields, not {value!r:.40}.")
    return Row(where, {str(key).lower(): cell for key, cell in value.items()})


def _original_object_row(where: str, value: Any) -> Row:
    row = Row(where, {}) if value == {} else object_row(where, value)
    row.original = value
    return row
