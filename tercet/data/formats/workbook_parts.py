"""Finds the parts of an .xlsx or .xlsm file, which is a ZIP archive of XML files, and reads a sheet row by row."""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any
from zipfile import ZipFile

from lxml import etree

Element = Any  # of lxml
WORKBOOK = "xl/workbook.xml"
_SAFELY = {"resolve_entities": False, "huge_tree": True}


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
    column = 0
    for cell in row.iterchildren("{*}c"):
        address = cell.get("r")
        column = _column_number(address.rstrip("0123456789")) if address else column + 1
        yield column, cell


@lru_cache(maxsize=2**14)
def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
