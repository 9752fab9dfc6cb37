"""Writes a copy of the user's workbook with new columns on one sheet.

The parts of the archive are copied as they are, since a library that loads and saves a workbook loses some of them.
"""

import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

from lxml import etree
from openpyxl.utils import absolute_coordinate, get_column_letter, range_boundaries

from ...errors import TercetError
from ...utils.logging import logger
from ..formats.workbook_xml import (
    WORKBOOK,
    Element,
    linked_part,
    parse_part,
    referred_part,
    relationships_of,
    sheet_part,
)
from ..sources.source import Source
from .sheet_columns import NumberedValues, Sheet, show_columns, to_xml, widened
from .writers import WORKBOOK_TYPES, WRITERS, escape_for_workbook

_CONTENT_TYPES = "[Content_Types].xml"

Changes = dict[str, Element | None]  # by the name of a part: its new XML, or None to leave the part out


@dataclass(frozen=True)
class UsersSheet:
    """Names the sheet of an .xlsx or .xlsm file that the inputs were read from."""

    path: str
    name: str
    part: str

    @classmethod
    def of(cls, source: Source) -> "UsersSheet | None":
        """Return the sheet that was read. Returns None if the source is not one file that can be copied."""
        if source.read_sheet is None or source.one_of_several or not os.path.isfile(source.name):
            return None
        if Path(source.name).suffix.lower() not in WORKBOOK_TYPES or not is_zipfile(source.name):
            return None
        with ZipFile(source.name) as archive:
            part = sheet_part(archive, source.read_sheet)
        return cls(source.name, source.read_sheet, part) if part else None

    def write_copy(
        self, path: Path, header_row: int | None, last_row: int, names: Sequence[str], values: Iterable[NumberedValues]
    ) -> None:
        """Write the workbook with the new columns to the right of all that the table's rows hold."""
        with self._opened() as old:
            with old.open(self.part) as xml:
                sheet = Sheet(xml, header_row)
            frame = sheet.frame
            parts = (referred_part(old, self.part, one) for one in frame.iterfind("{*}tableParts/{*}tablePart"))
            tables = {part: parse_part(old, part) for part in parts}
            first = 1 + max([sheet.last_column, *(range_boundaries(one.get("ref"))[2] for one in tables.values())])
            last = first + len(names) - 1
            if last > WRITERS[".xlsx"].max_columns:
                raise TercetError(
                    f"{self.path}: sheet {self.name!r} is in use up to column {get_column_letter(first - 1)}, so the "
                    "results do not fit. Clear the cells far to the right, or give --output a .csv or .jsonl file."
                )
            if (dimension := frame.find("{*}dimension")) is not None:
                dimension.set("ref", widened(dimension.get("ref"), last, last_row))
            show_columns(frame, first, names)
            changes = self._change_type(old, path.suffix.lower())
            changes |= self._widen_filter(old, frame, header_row, first, last)
            for part, table in tables.items():
                if _ends_before(table, header_row, first) and _is_plain_table(table):
                    changes[part] = _widen_table(table, names)
                    values = _without_totals(values, table)
            rows = chain([(header_row, names)] if header_row else [], values)
            _copy_archive(old, path, changes, self.part, lambda xml, new: sheet.write(xml, new, first, rows))
        places = [f"{name} in column {get_column_letter(number)}" for number, name in enumerate(names, start=first)]
        logger.info(f"Sheet {self.name!r} has {', '.join(places)}.")

    @contextmanager
    def _opened(self) -> Iterator[ZipFile]:
        """Open the workbook. A part that was not needed to read the sheet may turn out to be damaged."""
        try:
            with ZipFile(self.path) as archive:
                yield archive
        except (BadZipFile, zlib.error, etree.XMLSyntaxError) as error:
            raise TercetError(
                f"Cannot copy {self.path}, which is damaged or too large: {str(error).rstrip('.')}. "
                "Open it and save it again, or give --output a .csv or .jsonl file."
            ) from error

    def _widen_filter(self, archive: ZipFile, frame: Element, header_row: int | None, first: int, last: int) -> Changes:
        """Take the new columns into the sheet's filter. Otherwise sorting would part the rows from their results."""
        own = frame.find("{*}autoFilter")
        if own is None or not _ends_before(own, header_row, first):
            return {}
        own.set("ref", widened(own.get("ref"), last))
        workbook = parse_part(archive, WORKBOOK)
        index = [sheet.get("name") for sheet in workbook.iterfind("{*}sheets/{*}sheet")].index(self.name)
        for name in workbook.iterfind(f"{{*}}definedNames/{{*}}definedName[@localSheetId='{index}']"):
            if name.get("name") == "_xlnm._FilterDatabase":
                quoted = self.name.replace("'", "''")
                name.text = f"'{quoted}'!{absolute_coordinate(own.get('ref'))}"
        return {WORKBOOK: workbook}

    def _change_type(self, archive: ZipFile, extension: str) -> Changes:
        """Declare the type that the extension stands for, or Excel refuses the file. Only .xlsm can hold macros."""
        types = parse_part(archive, _CONTENT_TYPES)
        declared = [one for one in types if one.get("ContentType") in WORKBOOK_TYPES.values()]
        if all(one.get("ContentType") == WORKBOOK_TYPES[extension] for one in declared):
            return {}
        for one in declared:
            one.set("ContentType", WORKBOOK_TYPES[extension])
        changes: Changes = {_CONTENT_TYPES: types}
        relationships = parse_part(archive, relationships_of(WORKBOOK))
        macros = [one for one in relationships if one.get("Type", "").endswith("/vbaProject")]
        if extension == ".xlsm" or not macros:
            return changes
        logger.warning(f"An .xlsx file cannot hold the macros of {self.path}. To keep them, end --output in .xlsm.")
        for relationship in macros:
            # The names of the macros' signatures begin in the same way.
            stem = linked_part(archive, WORKBOOK, relationship).removesuffix(".bin")
            parts = [name for name in archive.namelist() if name.startswith(stem)]
            changes |= dict.fromkeys([*parts, *map(relationships_of, parts)])
            relationships.remove(relationship)
        types[:] = [one for one in types if not one.get("PartName") or "vbaProject" not in one.get("ContentType")]
        return changes | {relationships_of(WORKBOOK): relationships}


def _copy_archive(
    old: ZipFile, path: Path, changes: Changes, sheet: str, write_sheet_part: Callable[[IO[bytes], IO[bytes]], None]
) -> None:
    with ZipFile(path, "w") as new:
        for member in old.infolist():
            if member.filename in changes and changes[member.filename] is None:
                continue
            described = copy(member)
            described.compress_type = ZIP_DEFLATED
            with old.open(member) as original, new.open(described, "w") as written:
                if member.filename == sheet:
                    write_sheet_part(original, written)
                elif member.filename in changes:
                    written.write(to_xml(changes[member.filename]))
                else:
                    shutil.copyfileobj(original, written)


def _ends_before(element: Element, header_row: int | None, column: int) -> bool:
    """Return whether a filter or a table begins in the header's row, and ends just before `column`."""
    if not element.get("ref"):
        return False
    _, top, right, _ = range_boundaries(element.get("ref"))
    return header_row is not None and (top, right) == (header_row, column - 1)


def _is_plain_table(table: Element) -> bool:
    """Return whether a table has a header, and is not filled by a query."""
    return bool(table.get("tableType", "worksheet") == "worksheet" and table.get("headerRowCount") != "0")


def _widen_table(table: Element, names: Sequence[str]) -> Element:
    last = range_boundaries(table.get("ref"))[2] + len(names)
    for element in (table, *table.iterchildren("{*}autoFilter", "{*}sortState")):
        element.set("ref", widened(element.get("ref"), last))
    columns = table.find("{*}tableColumns")
    first_id = 1 + max(int(column.get("id")) for column in columns)
    for number, name in enumerate(names, start=first_id):
        etree.SubElement(columns, columns[0].tag, id=str(number), name=escape_for_workbook(name))
    columns.set("count", str(len(columns)))
    return table


def _without_totals(values: Iterable[NumberedValues], table: Element) -> Iterator[NumberedValues]:
    """Leave a table's row of totals without a result."""
    totals = range_boundaries(table.get("ref"))[3] if int(table.get("totalsRowCount", 0)) else None
    return (row for row in values if row[0] != totals)
