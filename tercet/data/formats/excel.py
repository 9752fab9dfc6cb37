"""Reads the cells of a workbook: Excel's old and new formats, and OpenDocument.

Another process, `sheet_process`, writes the rows to a temporary file. This process holds one row at a time.
"""

import datetime
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

from ...errors import TercetError
from ..cells import SheetCell
from ..sources.lines import read_bytes
from ..sources.source import Source
from . import sheet_process
from .base import Format, Layout, NumberedCells
from .workbook_xml import Range

_MAX_WHOLE_NUMBER = 1e16  # a larger number would get digits that the sheet does not have
_MAX_REPEATED_CHARACTERS = 500_000_000
_CALAMINE_GAVE_UP = re.compile(b"memory allocation of|Cell limit exceeded")
_END_BYTES = 64  # enough for the last line that `sheet_process` writes


def _read_sheet(source: Source) -> Iterator[NumberedCells]:
    """Yield the rows of the sheet that --sheet names, or else of the first visible one with data.

    Columns count from A, wherever the table starts.
    """
    with tempfile.TemporaryFile() as file:
        has_others = _extract(source, file)
        if (sheet := next(lines := map(json.loads, file), None)) is None:
            return
        source.read_sheet = sheet["name"]
        if has_others:
            source.say(f"only the first of several sheets is read, {sheet['name']!r}. Choose another with --sheet")
        rows = ([cell if type(cell) is str else _as_text(cell) for cell in row] for row in lines)
        yield from enumerate(_with_merged_cells(source, rows, sheet["height"], sheet["merged"]), start=1)


def _extract(source: Source, file: IO[bytes]) -> bool:
    """Fill `file` with the lines of `sheet_process`, and rewind it. Returns whether other sheets have data too."""
    command = [sys.executable, "-P", "-m", sheet_process.__name__, *([] if source.sheet is None else [source.sheet])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "TERCET_DEFER_MODELS": "1"}
    content = read_bytes(source, sheet_process.MAX_FILE_BYTES + 1)
    run = subprocess.run(command, input=content, stdout=file, stderr=subprocess.PIPE, env=environment, check=False)
    file.seek(max(0, file.seek(0, os.SEEK_END) - _END_BYTES))
    end = file.read()
    file.seek(0)
    has_others = end.endswith(b'{"has_others":true}\n')
    if has_others or not run.returncode:
        return has_others
    if run.returncode == sheet_process.OUT_OF_MEMORY or _CALAMINE_GAVE_UP.search(run.stderr):
        raise TercetError(f"{source} {sheet_process.TOO_LARGE}")
    reason = run.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {run.returncode}"
    if run.returncode == sheet_process.REFUSED:
        raise TercetError(f"{source} {reason}")
    raise TercetError(f"Cannot read {source} as a workbook: {reason.rstrip('.')}.")


def _with_merged_cells(
    source: Source, rows: Iterable[list[str]], height: int, merged: Iterable[Range]
) -> Iterator[list[str]]:
    """Give a merged cell's text to all its rows. The copies have an empty value, so the cell is written only once."""
    starting = defaultdict(list)
    for (top, left), (bottom, _) in merged:
        starting[top].append((left, min(bottom, height - 1)))
    reaching: dict[int, tuple[int, SheetCell]] = {}  # by column: the last row, and the copy
    repeated = 0
    for row, cells in enumerate(islice(rows, height)):
        reaching = {column: span for column, span in reaching.items() if span[0] >= row}
        for column, (_, copy) in reaching.items():
            cells[column] = copy
        for column, bottom in starting.pop(row, ()):
            if column < len(cells):
                reaching[column] = bottom, _sheet_cell(cells[column], "")
                repeated += (bottom - row) * len(cells[column])
        if repeated > _MAX_REPEATED_CHARACTERS:
            raise TercetError(
                f"{source}, line {row + 1}: merged cells repeat more than the limit of "
                f"{_MAX_REPEATED_CHARACTERS:,} characters. Unmerge the cells that reach far down."
            )
        yield cells


def _as_text(value: Any) -> SheetCell:
    """Return a number, a date or a truth value much as the sheet shows it."""
    if isinstance(value, list):
        value = sheet_process.time_from_json(*value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    elif type(value) is float and value % 1 == 0 and abs(value) < _MAX_WHOLE_NUMBER:
        value = int(value)
    return _sheet_cell(str(value), value)


def _sheet_cell(text: str, value: Any) -> SheetCell:
    cell = SheetCell(text)
    cell.value = value
    return cell


EXCEL = Format("workbook", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), Layout.TABLE, _read_sheet)
