"""Reads one sheet with calamine, as a program of its own that ends when it takes too much memory.

calamine holds every cell between the first and the last, and a copy of a shared text for each cell that shows it. So a
file of 1 kB can ask for any amount of memory, and a request that fails aborts the process.

The workbook comes from standard input. Standard output gets lines of JSON: a description of the sheet, one list for
each row, and at the end whether other sheets have data.
"""

import datetime
import io
import json
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any
from zipfile import ZipFile

import psutil
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ...errors import TercetError
from .workbook_xml import ODS_CONTENT, merged_ranges_of_ods, zero_padded_cells

MAX_FILE_BYTES = 500 * 2**20
_MAX_UNPACKED_BYTES = 1000 * 2**20
_MAX_CELLS = 15_000_000  # from A1 to the last row and column, empty cells too
_MAX_ROW_CHARACTERS = 100 * 2**20  # as for a line of any other file
# A small file gets less memory, so that one far cell is refused before it has taken much.
_MIN_MEMORY = 600 * 2**20
_MAX_MEMORY = 1500 * 2**20
_MEMORY_PER_UNPACKED_BYTE = 10
_CURE = "Clear the cells that lie far from the table, or save the table as CSV."
TOO_LARGE = f"spans more than the limit for a workbook, and would fill the memory. {_CURE}"

REFUSED = 3  # the exit status when standard error holds a message, which follows the file's name
OUT_OF_MEMORY = 4
_TIME_TYPES: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


def _lines(content: bytes, wanted: str | None) -> Iterator[Any]:
    archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    unpacked = sum(member.file_size for member in archive.infolist()) if archive else len(content)
    if len(content) > MAX_FILE_BYTES or unpacked > _MAX_UNPACKED_BYTES:
        raise TercetError("unpacks to more than the limit of 1,000 MB for a workbook. Save it as CSV.")
    memory = min(_MIN_MEMORY + _MEMORY_PER_UNPACKED_BYTE * unpacked, _MAX_MEMORY)
    threading.Thread(target=_end_above, args=[memory], daemon=True).start()

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    is_ods = bool(archive and ODS_CONTENT in archive.namelist())
    load = partial(workbook.get_sheet_by_name, load_merged_cells=not is_ods)
    filled = (sheet for sheet in map(load, _candidates(workbook, wanted)) if sheet.height)
    if (sheet := next(filled, None)) is None or sheet.end is None:
        return
    height, width = (last + 1 for last in sheet.end)
    if height * width > _MAX_CELLS:
        raise TercetError(
            f"spans more than the limit of {_MAX_CELLS:,} cells: sheet {sheet.name!r} is in use up to "
            f"row {height:,} and column {width:,}. {_CURE}"
        )
    merged = list(merged_ranges_of_ods(archive, sheet.name)) if archive and is_ods else sheet.merged_cell_ranges
    yield {"name": sheet.name, "height": height, "merged": merged}
    yield from _rows(sheet, archive, width)
    yield {"has_others": True}  # holds if the next sheet is too large to look at
    yield {"has_others": next(filled, None) is not None}


def _end_above(memory: int) -> None:
    """Watch the memory. This needs a thread, because only Linux enforces a limit that a process sets itself."""
    process = psutil.Process()
    while process.memory_info().rss < memory:
        time.sleep(0.005)
    os._exit(OUT_OF_MEMORY)


def _candidates(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """Return the name of the sheet that --sheet stands for, or else the names of all visible sheets."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    known = {str(number): name for number, name in enumerate(names, start=1)}
    known |= {name.strip().lower(): name for name in names}
    if wanted.strip().lower() not in known:
        raise TercetError(f"has no sheet {wanted!r}. Choose with --sheet: {', '.join(names)}.")
    return [known[wanted.strip().lower()]]


def _rows(sheet: CalamineSheet, archive: ZipFile | None, width: int) -> Iterator[list[Any]]:
    """Yield the rows from A1 on. A whole number with a format such as 0000 becomes the text that the sheet shows."""
    padded = defaultdict(list)
    for (row, column), digits in zero_padded_cells(archive, sheet.name) if archive else ():
        padded[row].append((column, digits))
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row, own in enumerate(rows):
        cells: list[Any] = [""] * (width - len(own)) + own
        for column, digits in padded.pop(row, ()):
            if column < width and type(cells[column]) in (int, float) and cells[column] % 1 == 0:
                cells[column] = str(int(cells[column])).zfill(digits)
        yield cells


def _to_json(value: Any) -> Any:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.timedelta):
        return ["timedelta", value.total_seconds()]
    return [type(value).__name__, value.isoformat()]


def time_from_json(kind: str, value: Any) -> Any:
    """Return the date, time or duration that a list in a row stands for."""
    return _TIME_TYPES[kind].fromisoformat(value) if kind in _TIME_TYPES else datetime.timedelta(seconds=value)


def _main(wanted: str | None = None) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=_to_json, separators=(",", ":")).encode
    try:
        for value in _lines(sys.stdin.buffer.read(), wanted):
            if len(line := encode(value)) > _MAX_ROW_CHARACTERS:
                raise TercetError("has a row that is longer than the limit of 100 MB.")
            sys.stdout.buffer.write(f"{line}\n".encode())
            if isinstance(value, dict):
                sys.stdout.flush()
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    except BaseException as error:  # calamine reports some damage by a panic, which is no Exception
        sys.stderr.buffer.write(f"\n{' '.join(str(error).splitlines())}".encode(errors="replace"))
        sys.exit(REFUSED if isinstance(error, TercetError) else 1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
