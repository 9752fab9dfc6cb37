"""Writes rows as CSV, TSV, an Excel workbook or JSON Lines, without a change to what any cell means.

In a spreadsheet, a text is never taken for a formula, and a number never loses a digit.
"""

import csv
import datetime
import errno
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from ..cells import JsonNumber
from ..sources.source import DataCounts

# This leaves out 0007, +8613800138000 and the code 12E3. A spreadsheet shows 12 digits or more as 1.23E+11.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}|-?(0|[1-9][0-9]*)\.(?P<fraction>[0-9]{1,30})")
_WITH_EXPONENT = re.compile(r"-?[1-9](\.[0-9]+)?(e[-+]?|E[-+])[0-9]{1,3}")
_DIGIT = re.compile(r"\d")
_WHOLE_OR_THOUSANDS = {0, 3}  # digits after the dot: beside 950, the cell 1.020 may mean 1020

Cells = Mapping[int, Any]  # one row, by the index of the column. A column that the row lacks is left out.
WORKBOOK_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}

# A sign before a plain number, or before nothing but more signs, starts no formula.
_FORMULA = re.compile(r"\s*(?![-+]?[\d.,]+([eE][-+]?\d+)?%?\s*\Z|[-+]+\s*\Z)[=＝+\-@]")
# XML cannot hold these characters. A workbook writes them as _x001B_, and so escapes a text that looks like that too.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_FRACTION_WITH_LAST_ZERO = re.compile(r"-?\d+\.(\d{0,29}0)")  # a format must show the zero of 12.50
_EXCEL_DIGITS = 15
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def survives_as_float(number: str) -> bool:
    """Return whether a cell of a workbook, which holds a float, keeps every digit of this number."""
    value = float(number)
    return math.isfinite(value) and Decimal(number) in (Decimal(repr(value)), Decimal(f"{value:.17g}"))


class NumberColumns:
    """Finds the columns that a workbook can hold as numbers. An id such as 0007 keeps its whole column as text."""

    def __init__(self) -> None:
        self._decimals: defaultdict[int, set[int]] = defaultdict(set)
        self._with_text: set[int] = set()

    def add(self, column: int, text: str) -> bool:
        """Look at a cell, and return whether it could be a number."""
        if column in self._with_text or not _DIGIT.search(text):
            return False
        plain = _PLAIN_NUMBER.fullmatch(text)
        if not (plain or _WITH_EXPONENT.fullmatch(text)) or not survives_as_float(text):
            self._with_text.add(column)
            return False
        if plain:
            self._decimals[column].add(len(plain["fraction"] or ""))
        return True

    def __contains__(self, column: int) -> bool:
        return column not in self._with_text and self._decimals[column] != _WHOLE_OR_THOUSANDS


@dataclass(frozen=True)
class Writer:
    write: Callable[[Path, Sequence[str], Iterable[Cells], DataCounts], None]  # the path, the column names, the rows
    holds_lists: bool = False
    max_rows: float = math.inf  # below the header
    max_columns: float = math.inf
    max_cell_length: float = math.inf


def to_json(value: Any) -> str:
    """Return a value as JSON. A number that was read from JSON keeps its spelling, and so all its digits."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{to_json(str(name))}: {to_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return value if isinstance(value, JsonNumber) else _ENCODER.encode(value)


def cell_text(value: Any) -> str:
    """Return a value as the text of a cell. A list or a dict is written as JSON."""
    if isinstance(value, list | tuple | dict | bool):
        return to_json(value)
    return "" if value is None else str(value)


def _write_delimited(
    path: Path, names: Sequence[str], rows: Iterable[Cells], counts: DataCounts, dialect: str, encoding: str
) -> None:
    def as_text(value: Any) -> str:
        text = cell_text(value)
        if type(value) is not JsonNumber and _FORMULA.match(text):
            counts.repaired["cells that a spreadsheet would run as a formula, now with a ' before the text"] += 1
            return f"'{text}"
        return text

    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, dialect)
        writer.writerow(map(as_text, names))
        writer.writerows([as_text(row.get(column)) for column in range(len(names))] for row in rows)


def _write_json_lines(path: Path, names: Sequence[str], rows: Iterable[Cells], counts: DataCounts) -> None:
    seen: Counter[str] = Counter()
    keys = []
    for name in names:  # a table may repeat a name, but an object cannot
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            print(to_json({keys[column]: value for column, value in row.items()}), file=file)


def escape_for_workbook(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _write_workbook(
    path: Path, names: Sequence[str], rows: Iterable[Cells], counts: DataCounts, content_type: str
) -> None:
    import openpyxl
    from lxml.etree import SerialisationError
    from openpyxl.cell import WriteOnlyCell

    class Workbook(openpyxl.Workbook):
        mime_type = content_type

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"

    def as_cell(value: Any) -> Any:
        if _keeps_its_type_in_excel(value):
            return value
        if not (text := cell_text(value)):
            return None
        cell = WriteOnlyCell(sheet, escape_for_workbook(text))
        if isinstance(value, JsonNumber | float) and survives_as_float(text):
            cell.data_type = "n"  # openpyxl would round a float to 16 digits
            if isinstance(value, JsonNumber) and (fraction := _FRACTION_WITH_LAST_ZERO.fullmatch(text)):
                cell.number_format = "0." + "0" * len(fraction[1])
        else:
            cell.data_type = "s"  # openpyxl would take =1+1 for a formula, and #N/A for an error
            cell.quotePrefix = bool(_FORMULA.match(text))  # so it stays text when someone edits the cell
        return cell

    try:
        with closing(sheet):
            sheet.append(list(map(as_cell, names)))
            for row in rows:
                sheet.append([as_cell(row.get(column)) for column in range(len(names))])
    except SerialisationError as error:  # lxml names the system's error as in IO_ENOSPC
        raise OSError(getattr(errno, str(error).removeprefix("IO_"), errno.EIO), str(error)) from error
    workbook.save(path)


def _keeps_its_type_in_excel(value: Any) -> bool:
    if isinstance(value, datetime.date | datetime.time):
        return getattr(value, "tzinfo", None) is None
    return isinstance(value, int) and abs(value) < 10**_EXCEL_DIGITS


def _workbook_writer(extension: str) -> Writer:
    write = partial(_write_workbook, content_type=WORKBOOK_TYPES[extension])
    return Writer(write, max_rows=2**20 - 1, max_columns=2**14, max_cell_length=2**15 - 1)


WRITERS = {
    # Without a byte order mark, Excel reads a CSV file in the system's old encoding.
    ".csv": Writer(partial(_write_delimited, dialect="excel", encoding="utf-8-sig")),
    ".tsv": Writer(partial(_write_delimited, dialect="excel-tab", encoding="utf-8")),
    ".xlsx": _workbook_writer(".xlsx"),
    ".xlsm": _workbook_writer(".xlsm"),
    ".jsonl": Writer(_write_json_lines, holds_lists=True),
}
