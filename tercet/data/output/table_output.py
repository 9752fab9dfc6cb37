"""Writes the rows of the inputs to a table or a workbook, with a model's results in new columns beside them."""

import datetime
import json
import math
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, tee
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from ...errors import TercetError
from ...storage.files import replacing_output, writing
from ...storage.output_folder import check_output
from ...utils.iteration import peek
from ...utils.logging import logger
from ..cells import JsonNumber
from ..formats.json import JSON_DECODER
from ..readers.inputs import InputRow, Inputs
from ..sources.source import STANDARD_INPUT, DataCounts, Source
from ..tables.table import Line
from .writers import WORKBOOK_TYPES, WRITERS, Cells, NumberColumns, Writer, cell_text, escape_for_workbook, to_json

if TYPE_CHECKING:
    from .workbook_copy import UsersSheet


_TIME_TYPES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_TEXTS_TO_JSON = json.JSONEncoder(ensure_ascii=False).encode  # ten times as fast as `to_json`
_SPELLED_NUMBER = "spelled number"


class StoredRow(NamedTuple):
    cells: Cells
    texts: list[str]
    line: int  # the row's number in the input's sheet. A row that comes from no sheet follows the row before it.


class StoredRows:
    """Keeps rows in a temporary file with the types of their cells, until they are written.

    With `finds_numbers`, the columns of numbers in a CSV or TSV file come back as numbers.
    """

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
                encode = _TEXTS_TO_JSON if all(type(value) is str for value in placed.values()) else to_json
                try:
                    print(encode([typed, row.texts, self.last_line]), file=self._file)
                except UnicodeEncodeError as error:
                    raise TercetError(f"Row {self.total:,} has half of a surrogate pair, which is not text.") from error
                yield placed

    def load(self) -> Iterator[StoredRow]:
        self._file.seek(0)
        for typed, texts, line in map(JSON_DECODER.decode, self._file):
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


OutputPath = str | os.PathLike[str]
NewCells = Callable[[Iterator[InputRow], int], Iterator[Sequence[Any]]]  # for each row, given the rows and their number


def check_output_file(output: OutputPath, option: str = "--output") -> None:
    """Refuse, before any work is done, a table that cannot be written."""
    if Path(output).suffix.lower() not in WRITERS:
        raise TercetError(f"{option} must end in {', '.join(WRITERS)}, not {Path(output).name!r}.")
    check_writable(output)


def check_writable(output: OutputPath) -> None:
    path = Path(output)
    with writing(output):
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise TercetError(f"Cannot write to {output}: it is not a writable file.")
        check_output(os.path.dirname(os.path.realpath(path)), overwrite=True)


def check_not_an_input(output: OutputPath, sources: Iterable[Source], option: str = "--output") -> None:
    """Refuse to replace an input, under whatever name or link it is given."""
    for source in sources:
        with suppress(OSError):  # one of the two is no file
            status = os.fstat(sys.stdin.fileno()) if source.name == STANDARD_INPUT else os.stat(source.name)
            if source.objects is None and os.path.samestat(status, os.stat(output)):
                raise TercetError(f"{option} {output} would replace the input, {source}. Choose another name.")


def write_table(
    output: OutputPath,
    inputs: Iterable[Inputs],
    new_names: Sequence[str],
    new_cells: NewCells,
    repeats_rows: bool = False,
) -> None:
    """Write the rows of the inputs with their new cells, whole or not at all, and in constant memory.

    The rows first go to a temporary file. So all columns are known before the header is written, and a broken row or
    one too many for the format is refused before the model has done any work. From a workbook to a workbook, the
    output is a copy of the input with new columns. With `repeats_rows`, `new_cells` gives several rows of cells for
    each row, and the row is written beside each of them. The output is then a new table.
    """
    extension = Path(output).suffix.lower()
    writer = WRITERS[extension]
    counts = DataCounts()
    first, inputs = peek(inputs, 1)
    may_copy = first and extension in WORKBOOK_TYPES and not repeats_rows
    sheet = _users_sheet(first[0].table_source) if may_copy else None
    numbers = count(1)  # of the rows that are written
    with replacing_output(output) as path, tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as file:
        stored = StoredRows(file, finds_numbers=extension in WORKBOOK_TYPES)
        for row in stored.store(inputs):
            if not sheet:  # a copy keeps the cells of the input as they are
                _checked(row, stored.total, writer)
        names = stored.names
        added_names = unused_names(new_names, names)
        for_writer, for_model = tee(stored.load())

        def joined() -> Iterator[tuple[StoredRow, Cells]]:
            results = new_cells((InputRow(row.cells, row.texts) for row in for_model), stored.total)
            for row, result in zip(for_writer, results, strict=True):
                for new in result if repeats_rows else [result]:
                    added = {column: _as_cell(value, writer) for column, value in enumerate(new, start=len(names))}
                    yield row, _checked(added, next(numbers), writer)

        if sheet:
            header_row = first[0].names.number if isinstance(first[0].names, Line) else None
            _checked({}, stored.last_line - 1, writer)
            values = ((row.line, list(added.values())) for row, added in joined())
            sheet.write_copy(path, header_row, stored.last_line, added_names, values)
        else:
            writer.write(path, [*names, *added_names], ({**row.cells, **added} for row, added in joined()), counts)
    counts.report()
    logger.info(f"Wrote {next(numbers) - 1:,} rows to {output}.")


def _users_sheet(source: Source | None) -> "UsersSheet | None":
    """Return the sheet that the results can be added to. Says what is lost if a workbook cannot be copied."""
    if source is None or source.read_sheet is None:
        return None
    from .workbook_copy import UsersSheet  # loads openpyxl

    if not (sheet := UsersSheet.of(source)):
        logger.warning(
            f"The output has the values of {source}, but not its formulas, formats, charts or other sheets. "
            "To keep those, give --input one .xlsx or .xlsm file."
        )
    return sheet


def _as_cell(result: Any, writer: Writer) -> Any:
    """Join a list of labels or scores with commas, as the training data of a classifier has them in a table."""
    if writer.holds_lists or not isinstance(result, list) or any(isinstance(item, dict) for item in result):
        return result
    return ",".join(map(str, result))


def _checked(cells: Cells, number: int, writer: Writer) -> Cells:
    """Return a row if the format can hold it. A workbook would lose what is past its limits."""
    if number > writer.max_rows:
        problem = f"{writer.max_rows:,} rows below the header, and the input has more"
    elif max(cells, default=0) >= writer.max_columns:
        problem = f"{writer.max_columns:,} columns, and row {number:,} has more"
    elif writer.max_cell_length < math.inf and _longest(cells) > writer.max_cell_length:
        limit = f"{writer.max_cell_length:,} characters in a cell (a control character counts as seven)"
        problem = f"{limit}, and row {number:,} has a longer one"
    else:
        return cells
    raise TercetError(f"A workbook holds {problem}. Give --output a .csv or .jsonl file.")


def _longest(cells: Cells) -> int:
    return max((len(escape_for_workbook(cell_text(value))) for value in cells.values()), default=0)


def unused_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Number each name that is there already, as in the output of an earlier run."""
    known = {one.strip().lower() for one in taken}
    unused = []
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        unused.append(next(one for one in chain([name], numbered) if one.lower() not in known))
        known.add(unused[-1].lower())
    return unused
