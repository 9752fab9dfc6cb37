"""Writes the rows of the input to a file, with the predictions in new columns beside them."""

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
from typing import IO, Any

from ..data.formats.cells import JsonNumber
from ..data.formats.input_rows import InputRow, Inputs
from ..data.formats.writers import WRITERS, Cells, Writer, cell_text, to_json
from ..data.sources.counts import DataCounts
from ..data.sources.source import STANDARD_INPUT, Source
from ..errors import TercetError
from ..utils.files import replacing_file, writing
from ..utils.logging import logger
from ..utils.output_folder import check_output

OutputPath = str | os.PathLike[str]
NewCells = Callable[[Iterator[InputRow], int], Iterator[Sequence[Any]]]  # for each row, given the rows and their number

_TIME_TYPES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_DECODER = json.JSONDecoder(parse_float=JsonNumber, parse_constant=JsonNumber)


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


def write_table(output: OutputPath, inputs: Iterable[Inputs], new_names: Sequence[str], new_cells: NewCells) -> None:
    """Write the rows of the inputs with their new cells, whole or not at all, and in constant memory.

    The rows first go to a temporary file. So all columns are known before the header is written, and a broken row or
    one too many for the format is refused before the model has done any work.
    """
    writer = WRITERS[Path(output).suffix.lower()]
    counts = DataCounts()
    with replacing_file(output) as path, tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as stored:
        names, total = _store_rows(inputs, stored, writer)
        for_writer, for_model = tee(_load_rows(stored))
        results = new_cells((InputRow(cells, texts) for cells, texts in for_model), total)

        def joined() -> Iterator[Cells]:
            for number, ((cells, _), new) in enumerate(zip(for_writer, results, strict=True), start=1):
                added = {column: _as_cell(value, writer) for column, value in enumerate(new, start=len(names))}
                yield _checked(cells | added, number, writer)

        writer.write(path, [*names, *(_unused_name(name, names) for name in new_names)], joined(), counts)
    counts.report()
    logger.info(f"Wrote {total:,} rows to {output}.")


def _store_rows(inputs: Iterable[Inputs], file: IO[str], writer: Writer) -> tuple[list[str], int]:
    """Write the rows to a file. Returns the names of all columns that any row has, and the number of rows."""
    columns: dict[tuple[str, int], int] = {}  # by name, and by which of the columns with that name it is

    def positions(names: Iterable[Any]) -> Iterator[int]:
        seen: Counter[str] = Counter()
        for name in map(str, names):
            seen[name] += 1
            yield columns.setdefault((name, seen[name]), len(columns))

    total = 0
    for names, rows in inputs:
        header = list(positions(names))
        for cells, texts in rows:
            if isinstance(cells, Mapping):
                placed = dict(zip(positions(cells), cells.values(), strict=True))
            else:
                numbered = positions(f"column_{number + 1}" for number in range(len(header), len(cells)))
                placed = dict(zip(chain(header, numbered), cells, strict=False))
            total += 1
            typed = [(column, type(value).__name__, value) for column, value in _checked(placed, total, writer).items()]
            try:
                print(to_json([typed, texts]), file=file)
            except UnicodeEncodeError as error:
                raise TercetError(f"Row {total:,} has half of a surrogate pair, which is not text.") from error
    return [name for name, _ in columns], total


def _load_rows(file: IO[str]) -> Iterator[tuple[dict[int, Any], list[str]]]:
    file.seek(0)
    for typed, texts in map(_DECODER.decode, file):
        times = {column: _TIME_TYPES[kind].fromisoformat(value) for column, kind, value in typed if kind in _TIME_TYPES}
        yield {column: value for column, _, value in typed} | times, texts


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
        problem = f"{writer.max_cell_length:,} characters in a cell, and row {number:,} has a longer one"
    else:
        return cells
    raise TercetError(f"A workbook holds {problem}. Give --output a .csv or .jsonl file.")


def _longest(cells: Cells) -> int:
    return max((len(cell_text(value)) for value in cells.values()), default=0)


def _unused_name(name: str, taken: Sequence[str]) -> str:
    """Number the name if the input has it already, as the output of an earlier run does."""
    return next(one for one in chain([name], (f"{name}_{number}" for number in count(2))) if one not in taken)
