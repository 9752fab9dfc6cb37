"""The cells of TSV, CSV and xlsx files."""

import csv
import datetime
import io
import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from ...errors import TercetError
from ...tokenization.boundaries import HAN
from ...utils.iteration import peek
from ..sources.lines import LONGEST_LINE, open_binary, read_lines
from ..sources.source import Source

TOP_ROWS = 10  # in which the header and the delimiter are looked for
NAME = re.compile(rf" *([A-Za-z]\w{{0,29}}|[{HAN}]{{1,4}})? *")  # what could be a column's
_ALL_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')

Cells = tuple[int, list[str]]  # a line number, and the row that ends there


def read_cells(source: Source) -> Iterator[Cells]:
    if source.extension == ".xlsx":
        return _sheet(source)
    top, lines = peek(read_lines(source, keep_ends=True), TOP_ROWS)
    sample = [line.rstrip("\n") for _, line in top if line.strip()]
    if source.extension == ".csv" or (source.extension == ".tsv" and _is_misnamed_csv(sample)):
        unquoted = "".join("".join(sample).split('"')[::2])
        on_every_row = [sign for sign in "\t;," if all(sign in line for line in sample)]
        delimiter = max(
            on_every_row or "\t,;", key=lambda sign: (sign == "\t" and sign in unquoted, unquoted.count(sign))
        )
        return _quoted(source, lines, delimiter)
    if len(sample) > 1 and all(map(_ALL_QUOTED.fullmatch, sample)):
        source.say("every cell is in quotes, which are taken off")
        return _quoted(source, lines, "\t")
    # Otherwise quotes are text: real TSV files open a text with a quote that they never close.
    return ((number, line.removesuffix("\n").split("\t")) for number, line in lines)


def as_number(cell: object) -> float | None:
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _is_misnamed_csv(lines: list[str]) -> bool:
    """Without a TAB, but with a row of names between commas or semicolons. Any other such file may be one column."""
    names = re.split("[,;]", lines[0]) if lines else []
    return len(names) > 1 and all(map(NAME.fullmatch, names)) and " " not in lines[0] and "\t" not in "".join(lines)


def _quoted(source: Source, lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[Cells]:
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, strict=True)
    while True:
        first = reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:  # an open quote swallows the lines after it, and each of them is counted
            for _ in range(first, reader.line_num + 1):
                source.refuse(TercetError(f"{source}, line {first}: invalid CSV ({error})."), "lines of invalid CSV")
            continue
        if cells is None:
            return
        if first > 1 or "".join(cells).rstrip(",;") != "sep=":  # Excel's note of its delimiter
            yield reader.line_num, cells


def _sheet(source: Source) -> Iterator[Cells]:
    import openpyxl

    try:
        with open_binary(source) as stream:
            content = stream.read(LONGEST_LINE * 5 + 1)
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > LONGEST_LINE * 10:
            raise TercetError(f"{source} unpacks to more than the limit of 1,000 MB for a workbook. Save it as CSV.")
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers state too small a range
        filled = [sheet for sheet in sheets if any(any(row) for row in sheet.iter_rows(values_only=True))]
        if len(filled) > 1:
            source.say(f"of its {len(filled)} sheets, only the first is read, {filled[0].title!r}")
        width = 0
        for number, row in enumerate(filled[0].iter_rows() if filled else (), start=1):
            width = max(width, len(row))  # a workbook leaves out the empty cells at a row's end
            yield number, [*map(_shown, row), *[""] * (width - len(row))]
    except TercetError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise TercetError(f"Cannot read {source} as a workbook: {error}.") from error


def _shown(cell: Any) -> str:
    """Numbers and dates as text, much as the sheet shows them."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and value % 1 == 0:
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)
