"""Reads the cells of an Excel workbook."""

import datetime
import io
import zipfile
from collections.abc import Iterator
from typing import Any

from ...errors import TercetError
from ..sources.compression import open_binary
from ..sources.source import Source
from .base import Format, Layout, NumberedCells

_MAX_FILE_BYTES = 500 * 2**20
_MAX_UNPACKED_BYTES = 1000 * 2**20


def _read_first_sheet(source: Source) -> Iterator[NumberedCells]:
    import openpyxl

    try:
        with open_binary(source) as stream:
            content = stream.read(_MAX_FILE_BYTES + 1)
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > _MAX_UNPACKED_BYTES:
            raise TercetError(f"{source} unpacks to more than the limit of 1,000 MB for a workbook. Save it as CSV.")
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write a range that is too small
        filled = [sheet for sheet in sheets if any(any(row) for row in sheet.iter_rows(values_only=True))]
        if not filled:
            return
        if len(filled) > 1:
            source.say(f"the workbook has {len(filled)} sheets, and only the first is read, {filled[0].title!r}")
        width = 0
        for number, row in enumerate(filled[0].iter_rows(), start=1):
            width = max(width, len(row))  # a workbook leaves out the empty cells at the end of a row
            yield number, [*map(_cell_text, row), *[""] * (width - len(row))]
    except TercetError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise TercetError(f"Cannot read {source} as a workbook: {error}.") from error


def _cell_text(cell: Any) -> str:
    """Return the cell as text. Dates and whole numbers look much as the sheet shows them, with leading zeros."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and value % 1 == 0:
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value)


EXCEL = Format("Excel", (".xlsx",), Layout.TABLE, _read_first_sheet)
