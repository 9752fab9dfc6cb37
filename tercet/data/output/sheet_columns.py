"""Adds columns to the XML of one sheet, row by row. All else in the sheet stays as it is."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import IO, Any

from lxml import etree
from openpyxl.utils import get_column_letter, range_boundaries

from ..cells import JsonNumber
from ..formats.workbook_xml import Element, SheetRows, cells_of
from .writers import cell_text, escape_for_workbook, survives_as_float

NumberedValues = tuple[int, Sequence[Any]]  # the number of a row, and its new cells

_ROWS_GO_HERE = "rows of the sheet"
_MIN_WIDTH = 12  # in characters
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class Sheet:
    """Holds a sheet without its rows, as `frame`, and knows how far the rows reach. Rows and columns count from 1."""

    def __init__(self, xml: IO[bytes], header_row: int | None) -> None:
        self.header_row = header_row
        self.header_style = None
        self.last_column = 0  # of the cells, merged cells and links. A title above the header does not count.
        top = header_row or 1
        rows = SheetRows(xml)
        for number, row in rows:
            filled = [(column, cell) for column, cell in cells_of(row) if len(cell)] if number >= top else []
            self.last_column = max([self.last_column, *(column for column, _ in filled)])
            if filled and number == header_row:
                self.header_style = filled[-1][1].get("s")
        self.frame = rows.frame()
        for element in self.frame.iter("{*}mergeCell", "{*}hyperlink"):
            _, _, right, bottom = range_boundaries(element.get("ref"))
            if right and (bottom or top) >= top:
                self.last_column = max(self.last_column, right)

    def write(self, old: IO[bytes], new: IO[bytes], first_column: int, values: Iterable[NumberedValues]) -> None:
        """Write the frame, and inside it the old rows with the new values."""
        rows = self.frame.find("{*}sheetData")
        rows.text = None
        rows.append(mark := etree.Comment(_ROWS_GO_HERE))
        before, _, after = to_xml(self.frame).partition(f"<!--{mark.text}-->".encode())
        # lxml repeats the sheet's namespaces on each row that it writes alone.
        declarations = [f' xmlns{f":{name}" if name else ""}="{uri}"'.encode() for name, uri in rows.nsmap.items()]
        new.write(before)
        for number, row, cells in _paired(SheetRows(old), iter(values), rows):
            row.set("r", str(number))
            _add_cells(row, number, first_column, cells, self.header_style if number == self.header_row else None)
            start, end, rest = etree.tostring(row, encoding="UTF-8", with_tail=False).partition(b">")
            for declaration in declarations:
                start = start.replace(declaration, b"")
            new.write(start + end + rest)
        new.write(after)


def to_xml(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)


def widened(reference: str, last_column: int, last_row: int = 1) -> str:
    """Return a range such as A1:C9, grown to reach this column and this row."""
    left, top, right, bottom = (number or 1 for number in range_boundaries(reference))
    return f"{get_column_letter(left)}{top}:{get_column_letter(max(right, last_column))}{max(bottom, last_row)}"


def show_columns(frame: Element, first_column: int, names: Sequence[str]) -> None:
    """Make the new columns visible, and as wide as their names unless that would stretch a chart or an image."""
    rows = frame.find("{*}sheetData")
    if (columns := frame.find("{*}cols")) is None:
        rows.addprevious(columns := frame.makeelement(_tag(frame, "cols")))
    has_drawing = frame.find("{*}drawing") is not None
    for number, name in enumerate(names, start=first_column):
        own = _own_description(columns, number)
        if own is None and has_drawing:
            continue
        if own is None:
            own = etree.SubElement(columns, _tag(frame, "col"), min=str(number), max=str(number))
        own.attrib.pop("hidden", None)
        is_fixed = has_drawing or own.get("customWidth") in ("1", "true")
        if not is_fixed or not float(own.get("width", 0)):
            own.attrib.update({"width": str(max(_MIN_WIDTH, len(name) + 2)), "customWidth": "1"})
    columns[:] = sorted(columns.iterchildren("{*}col"), key=lambda column: int(column.get("min")))
    if not len(columns):
        frame.remove(columns)


def _own_description(columns: Element, number: int) -> Element | None:
    """Return the `col` element of a column. One that describes several columns is divided first."""
    for shared in columns.iterchildren("{*}col"):
        first, last = int(shared.get("min")), int(shared.get("max"))
        if first <= number <= last:
            for start, end in ((first, number - 1), (number + 1, last)):
                if start <= end:
                    columns.append(others := deepcopy(shared))
                    others.attrib.update({"min": str(start), "max": str(end)})
            shared.attrib.update({"min": str(number), "max": str(number)})
            return shared
    return None


def _paired(
    rows: SheetRows, values: Iterator[NumberedValues], parent: Element
) -> Iterator[tuple[int, Element, Sequence[Any]]]:
    """Yield each row with its new values. A row that the sheet lacks is made."""

    def made(number: int, cells: Sequence[Any]) -> tuple[int, Element, Sequence[Any]]:
        return number, parent.makeelement(_tag(parent, "row"), nsmap=parent.nsmap), cells

    waiting = next(values, None)
    for number, row in rows:
        while waiting and waiting[0] < number:
            yield made(*waiting)
            waiting = next(values, None)
        if waiting and waiting[0] == number:
            yield number, row, waiting[1]
            waiting = next(values, None)
        else:
            yield number, row, ()
    while waiting:
        yield made(*waiting)
        waiting = next(values, None)


def _add_cells(row: Element, number: int, first_column: int, values: Sequence[Any], style: str | None) -> None:
    """Put the values into a row. The cells that it has from `first_column` on are empty, but may have a style."""
    filled = {column: value for column, value in enumerate(values, start=first_column) if cell_text(value)}
    if not filled:
        return
    row.attrib.pop("spans", None)  # a hint at the columns in use
    cells = dict(cells_of(row))
    for column, value in filled.items():
        cell = _as_cell(row, f"{get_column_letter(column)}{number}", value)
        # The style of an empty cell might show a number as a date.
        old_style = cells[column].get("s") if column in cells and cell.get("t") else None
        if own_style := style or old_style:
            cell.set("s", own_style)
        cells[column] = cell
    for column, cell in cells.items():
        if not cell.get("r"):
            cell.set("r", f"{get_column_letter(column)}{number}")
    others = [child for child in row if child.tag != _tag(row, "c")]
    row[:] = [*(cells[column] for column in sorted(cells)), *others]


def _as_cell(row: Element, address: str, value: Any) -> Element:
    """Return a new cell. A text is an inline string, which is never run as a formula."""
    cell = row.makeelement(_tag(row, "c"), r=address)
    if isinstance(value, bool):
        cell.set("t", "b")
        etree.SubElement(cell, _tag(row, "v")).text = str(int(value))
    elif isinstance(value, int | float | JsonNumber) and survives_as_float(str(value)):
        etree.SubElement(cell, _tag(row, "v")).text = str(value)
    else:
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, _tag(row, "is")), _tag(row, "t"), {_XML_SPACE: "preserve"})
        text.text = escape_for_workbook(cell_text(value))
    return cell


def _tag(relative: Element, name: str) -> str:
    """Return a tag in the namespace of `relative`. Strict and ordinary workbooks have different ones."""
    return relative.tag[: relative.tag.rfind("}") + 1] + name
