"""Reads the cells of a workbook: Excel's old and new formats, and OpenDocument.

calamine reads the values. What calamine leaves out comes from the XML parts inside the workbook's ZIP archive.
"""

import datetime
import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import ZipFile

from lxml import etree
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ...errors import TercetError
from ..cells import SheetCell
from ..sources.lines import read_bytes
from ..sources.source import Source
from .base import Format, Layout, NumberedCells

WORKBOOK = "xl/workbook.xml"
_SAFELY = {"resolve_entities": False, "huge_tree": True}
_MAX_FILE_BYTES = 500 * 2**20
_MAX_UNPACKED_BYTES = 1000 * 2**20
_MAX_CELLS = 100_000_000  # calamine holds the whole rectangle of a sheet in memory, empty cells too
_MAX_WHOLE_NUMBER = 1e16  # a larger number would get digits that the sheet does not have
_CELL_PAST_COLUMN_Z = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^>]*>\s*<(?:v|is|f)\b')  # matches only filled cells
_ROW_OF_FILLED_CELL = re.compile(rb'<c r="[A-Z]+(\d+)"[^>]*>\s*<(?:v|is|f)\b')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Element = Any  # an XML element from lxml
Position = tuple[int, int]  # the row and the column, from 0
Range = tuple[Position, Position]  # the first and the last cell


def _read_sheet(source: Source) -> Iterator[NumberedCells]:
    """Yield the rows of one sheet. Columns count from A, wherever the table starts."""
    content = read_bytes(source, _MAX_FILE_BYTES + 1)
    try:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        _check_size(source, len(content), archive)
        is_ods = bool(archive and "content.xml" in archive.namelist())
        if (sheet := _choose_sheet(source, content, is_ods)) is None:
            return
        source.read_sheet = sheet.name
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        merged = _merged_ranges_of_ods(archive, sheet.name) if is_ods else sheet.merged_cell_ranges
        for (row, column), digits in _zero_padded_cells(content, archive, sheet):
            rows[row][column] = str(int(rows[row][column])).zfill(digits)
    except (TercetError, KeyboardInterrupt):
        raise
    except BaseException as error:  # calamine reports some damage by a panic, which is no Exception
        raise TercetError(f"Cannot read {source} as a workbook: {str(error).rstrip('.')}.") from error
    for (top, left), (bottom, _) in merged:  # a merged cell holds for all its rows, but is written only once
        for cells in rows[top + 1 : bottom + 1]:
            if left < len(cells):
                cells[left] = _sheet_cell(_as_text(rows[top][left]), "")
    for number, cells in enumerate(rows, start=1):
        yield number, [cell if isinstance(cell, str) else _as_text(cell) for cell in cells]


def _check_size(source: Source, file_bytes: int, archive: ZipFile | None) -> None:
    members = archive.infolist() if archive else []
    if file_bytes > _MAX_FILE_BYTES or sum(member.file_size for member in members) > _MAX_UNPACKED_BYTES:
        raise TercetError(f"{source} unpacks to more than the limit of 1,000 MB for a workbook. Save it as CSV.")
    for member in members:
        xml = archive.read(member) if archive and member.filename.startswith("xl/worksheets/") else b""
        if columns := set(_CELL_PAST_COLUMN_Z.findall(xml)):
            from openpyxl.utils import column_index_from_string

            width = max(column_index_from_string(column.decode()) for column in columns)
            if width * max(map(int, _ROW_OF_FILLED_CELL.findall(xml))) > _MAX_CELLS:
                raise TercetError(
                    f"{source} has a sheet that spans more than the limit of {_MAX_CELLS:,} cells. "
                    "Clear the cells that lie far from the table, or save the table as CSV."
                )


def _choose_sheet(source: Source, content: bytes, is_ods: bool) -> Any:
    """Return the sheet that --sheet names, or else the first visible one with data. None if there is no data."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    load = partial(workbook.get_sheet_by_name, load_merged_cells=not is_ods)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is not None:
        names = [sheet.name for sheet in sheets]
        known = {str(number): name for number, name in enumerate(names, start=1)}
        known |= {name.strip().lower(): name for name in names}
        if source.sheet.strip().lower() not in known:
            raise TercetError(f"{source} has no sheet {source.sheet!r}. Choose with --sheet: {', '.join(names)}.")
        return load(known[source.sheet.strip().lower()])
    visible = (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    filled = (sheet for sheet in map(load, visible) if sheet.height)
    first = next(filled, None)
    if first is not None and next(filled, None) is not None:
        source.say(f"only the first of several sheets is read, {first.name!r}. Choose another with --sheet")
    return first


def _merged_ranges_of_ods(archive: ZipFile | None, name: str) -> list[Range]:
    """Find the cells that span several rows in OpenDocument. calamine reports merged cells only for Excel."""
    xml = archive.read("content.xml") if archive and "content.xml" in archive.namelist() else b""
    if b"number-rows-spanned" not in xml:
        return []
    tables = ElementTree.fromstring(xml).iter(f"{_ODS}table")
    ranges = []
    row = 0
    for cells in next(table for table in tables if table.get(f"{_ODS}name") == name).iter(f"{_ODS}table-row"):
        column = 0
        for cell in cells:
            if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                ranges.append(((row, column), (row + height - 1, column)))
            column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        row += int(cells.get(f"{_ODS}number-rows-repeated", 1))
    return ranges


def _zero_padded_cells(content: bytes, archive: ZipFile | None, sheet: Any) -> Iterator[tuple[Position, int]]:
    """Yield the whole numbers that a format such as 0000 pads, with their digits. calamine reads no formats."""
    styles = b""
    with suppress(KeyError):
        styles = archive.read("xl/styles.xml") if archive else b""
    if not re.search(rb'formatCode="00+"', styles) or not sheet.height:
        return
    import openpyxl

    formatted = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)[sheet.name]
    for cells in formatted.iter_rows(max_row=sheet.end[0] + 1, max_col=sheet.end[1] + 1):
        for cell in cells:
            if type(cell.value) in (int, float) and cell.value % 1 == 0 and set(cell.number_format) == {"0"}:
                yield (cell.row - 1, cell.column - 1), len(cell.number_format)


def _as_text(value: Any) -> SheetCell:
    """Return a number, a date or a truth value much as the sheet shows it."""
    if isinstance(value, CellError):
        value = value.value
    elif isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    elif type(value) is float and value % 1 == 0 and abs(value) < _MAX_WHOLE_NUMBER:
        value = int(value)
    return _sheet_cell(str(value), value)


def _sheet_cell(text: str, value: Any) -> SheetCell:
    cell = SheetCell(text)
    cell.value = value
    return cell


def parse_part(archive: ZipFile, part: str) -> Element:
    return etree.fromstring(archive.read(part), etree.XMLParser(**_SAFELY))


def relationships_of(part: str) -> str:
    """Return the name of the part that lists the parts which `part` refers to."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def linked_part(archive: ZipFile, part: str, relationship: Element) -> str:
    """Return the name in the archive of the part that a relationship of `part` points to."""
    path = posixpath.normpath(posixpath.join("/", posixpath.dirname(part), relationship.get("Target", ""))).lstrip("/")
    return next((name for name in archive.namelist() if name.lower() == path.lower()), path)


def referred_part(archive: ZipFile, part: str, reference: Element) -> str:
    """Return the part that an element of `part` names by its `r:id`."""
    wanted = next(value for name, value in reference.attrib.items() if name.endswith("}id"))
    relationships = parse_part(archive, relationships_of(part))
    return linked_part(archive, part, next(one for one in relationships if one.get("Id") == wanted))


def sheet_part(archive: ZipFile, name: str) -> str | None:
    """Return the part that holds the sheet of this name. Returns None if the archive is laid out in another way."""
    if not {WORKBOOK, relationships_of(WORKBOOK)} <= set(archive.namelist()):
        return None
    sheets = parse_part(archive, WORKBOOK).iterfind("{*}sheets/{*}sheet")
    part = next((referred_part(archive, WORKBOOK, sheet) for sheet in sheets if sheet.get("name") == name), None)
    return part if part in archive.namelist() else None


class SheetRows:
    """Yields each row of a sheet with its number. A row is dropped from memory when the next one is asked for."""

    def __init__(self, xml: IO[bytes]) -> None:
        self._events = etree.iterparse(xml, tag="{*}row", **_SAFELY)

    def __iter__(self) -> Iterator[tuple[int, Element]]:
        number = 0
        for _, row in self._events:
            parent = row.getparent()
            if parent.tag.endswith("sheetData"):  # the anchor of a button has a `row` too
                number = int(row.get("r", number + 1))
                yield number, row
                row.clear()
                while row.getprevious() is not None:  # the parser still needs the row that it has just read
                    del parent[0]

    def frame(self) -> Element:
        """Return the sheet without its rows, once all rows have been read."""
        del self._events.root.find("{*}sheetData")[:]
        return self._events.root


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """Yield each cell with its column, from 1. A cell without an address follows the cell before it."""
    from openpyxl.utils import column_index_from_string

    column = 0
    for cell in row.iterchildren("{*}c"):
        address = cell.get("r")
        column = column_index_from_string(address.rstrip("0123456789")) if address else column + 1
        yield column, cell


EXCEL = Format("workbook", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), Layout.TABLE, _read_sheet)
