"""Reads the XML parts inside a workbook's ZIP archive in bounded memory, for what calamine leaves out."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from lxml import etree

WORKBOOK = "xl/workbook.xml"
ODS_CONTENT = "content.xml"
_STYLES = "xl/styles.xml"
_SAFELY = {"resolve_entities": False, "huge_tree": True}
_MAX_NODES = 3_000_000  # lxml takes up to 250 bytes for each
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Element = Any  # an XML element from lxml
Position = tuple[int, int]  # the row and the column, from 0
Range = tuple[Position, Position]  # the first and the last cell


class _BoundedXml:
    """Counts the tags and attributes that a parser is given, and stops before their tree fills the memory."""

    def __init__(self, xml: IO[bytes]) -> None:
        self._xml = xml
        self.nodes = 0

    def read(self, size: int) -> bytes:
        chunk = self._xml.read(size)
        self.nodes += chunk.count(b"<") + chunk.count(b'="') + chunk.count(b"='")
        if self.nodes > _MAX_NODES:
            raise BadZipFile(f"it has more than the limit of {_MAX_NODES:,} tags and attributes in one place")
        return chunk


def parse_part(archive: ZipFile, part: str) -> Element:
    with archive.open(part) as xml:
        return etree.parse(_BoundedXml(xml), etree.XMLParser(**_SAFELY)).getroot()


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
        self._xml = _BoundedXml(xml)
        self._events = etree.iterparse(self._xml, tag="{*}row", **_SAFELY)

    def __iter__(self) -> Iterator[tuple[int, Element]]:
        number = 0
        for _, row in self._events:
            parent = row.getparent()
            if parent.tag.endswith("sheetData"):  # the anchor of a button has a `row` too
                number = int(row.get("r", number + 1))
                yield number, row
                row.clear()
                self._xml.nodes = 0
                while row.getprevious() is not None:  # the parser still needs the row that it has just read
                    del parent[0]

    def frame(self) -> Element:
        """Return the sheet without its rows, once all rows have been read."""
        del self._events.root.find("{*}sheetData")[:]
        return self._events.root


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """Yield each cell with its column, from 1. A cell without an address follows the cell before it."""
    column = 0
    for cell in row.iterchildren("{*}c"):
        address = cell.get("r")
        column = _column_number(address.rstrip("0123456789")) if address else column + 1
        yield column, cell


@lru_cache(maxsize=2**14)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def zero_padded_cells(archive: ZipFile, name: str) -> Iterator[tuple[Position, int]]:
    """Yield the cells of a sheet that have a format such as 0000, each with its number of digits."""
    if _STYLES not in archive.namelist() or not re.search(rb'formatCode="00+"', archive.read(_STYLES)):
        return
    styles = parse_part(archive, _STYLES)
    codes = {one.get("numFmtId"): one.get("formatCode") for one in styles.iterfind("{*}numFmts/{*}numFmt")}
    formats = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    digits = {str(style): len(code) for style, code in enumerate(formats) if set(code) == {"0"}}
    if digits and (part := sheet_part(archive, name)):
        for number, row in SheetRows(archive.open(part)):
            for column, cell in cells_of(row):
                if cell.get("s") in digits and len(cell):
                    yield (number - 1, column - 1), digits[cell.get("s")]


def merged_ranges_of_ods(archive: ZipFile, name: str) -> Iterator[Range]:
    """Yield the cells that span several rows in OpenDocument. calamine reports merged cells only for Excel."""
    row = 0
    for _, cells in etree.iterparse(archive.open(ODS_CONTENT), tag=f"{_ODS}table-row", **_SAFELY):
        if next(cells.iterancestors(f"{_ODS}table")).get(f"{_ODS}name") == name:
            column = 0
            for cell in cells:
                if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    yield (row, column), (row + height - 1, column)
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            row += int(cells.get(f"{_ODS}number-rows-repeated", 1))
        cells.clear()
