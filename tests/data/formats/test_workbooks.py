import datetime
import resource
import struct
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
import xlwt
from capped import capped
from odf import opendocument, table, text
from openpyxl.styles import PatternFill
from tables import ENGLISH, MOODS, described, first

import tercet
from tercet.data.formats.excel import EXCEL
from tercet.data.output.table_output import write_table
from tercet.data.readers.inputs import read_text_inputs
from tercet.data.sources.source import Source

ROWS = [["text", "label"], *zip(ENGLISH, sorted(MOODS), strict=True)]
FIRST = {"text": ENGLISH[0], "label": "bad"}


def write_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["old", "notes"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Reviews")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            sheet.cell(row + 3, column + 2, cell)
    sheet.merge_cells("C4:C15")
    sheet["XFD1048576"].fill = PatternFill("solid", fgColor="FF0000")
    for cells in [["text", "label"], ["Another sheet.", "good"]]:
        (book["More"] if "More" in book else book.create_sheet("More")).append(cells)
    book.active = 1
    book.save(path)


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Reviews")
    for row, (review, label) in enumerate(ROWS):
        sheet.write(row + 2, 1, review)
        if not 1 <= row <= 12:
            sheet.write(row + 2, 2, label)
    sheet.write_merge(3, 14, 2, 2, "bad")
    book.save(str(path))


def write_ods(path):
    sheet = table.Table(name="Reviews")
    sheet.addElement(gap := table.TableRow(numberrowsrepeated=2))
    gap.addElement(table.TableCell())
    for row, cells in enumerate(ROWS):
        sheet.addElement(line := table.TableRow())
        line.addElement(table.TableCell(numbercolumnsrepeated=2))
        for column, content in enumerate(cells):
            if column and 1 < row <= 12:
                line.addElement(table.CoveredTableCell())
            else:
                line.addElement(
                    cell := table.TableCell(valuetype="string", numberrowsspanned=12 if (row, column) == (1, 1) else 1)
                )
                cell.addElement(text.P(text=content))
    document = opendocument.OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(sheet)
    document.save(str(path))


@pytest.mark.parametrize(
    ("name", "write"), [("a.xlsx", write_xlsx), ("a.xlsm", write_xlsx), ("a.xls", write_xls), ("a.ods", write_ods)]
)
def test_the_first_visible_sheet_is_read_with_merged_cells_wherever_its_table_starts(name, write, tmp_path):
    write(tmp_path / name)
    found = described("classify", tmp_path / name)
    assert (found["records"][0], found["labels"]) == (FIRST, {"bad": 12, "good": 12})


def test_a_sheet_is_chosen_by_name_or_number(tmp_path):
    write_xlsx(path := tmp_path / "a.xlsx")
    assert first("classify", path, 1, sheet="more")["text"] == "Another sheet."
    assert first("classify", path, sheet="2") == FIRST
    with pytest.raises(tercet.TercetError, match="Choose with --sheet: Sheet, Reviews, More"):
        described("classify", path, sheet="Less")


def test_a_cover_sheet_is_refused_with_the_advice_to_choose_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported from the shop"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(tercet.TercetError, match="name that sheet with --sheet"):
        described("classify", tmp_path / "a.xlsx")


def test_a_sheet_that_would_fill_the_memory_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "text"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(tercet.TercetError, match="spans more than the limit"):
        described("bert", tmp_path / "a.xlsx")


MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
TOP = '<row><c t="s"><v>0</v></c></row>'  # shows the shared text in A1


def archive(path, parts):
    with ZipFile(path, "w", ZIP_DEFLATED) as file:
        for name, content in parts.items():
            file.writestr(name, content)
    return path


def relationships(**targets):
    listed = (f'<Relationship Id="{name}" Type="{RELATIONS}/{name}" Target="{to}"/>' for name, to in targets.items())
    return f"<Relationships>{''.join(listed)}</Relationships>"


def raw_xlsx(folder, rows, after="", shared="A text."):
    sheets = f'<sheets><sheet name="S" sheetId="1" xmlns:r="{RELATIONS}" r:id="worksheet"/></sheets>'
    parts = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": relationships(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f"<workbook {MAIN}>{sheets}</workbook>",
        "xl/_rels/workbook.xml.rels": relationships(worksheet="worksheets/s.xml", sharedStrings="sharedStrings.xml"),
        "xl/sharedStrings.xml": f"<sst {MAIN}><si><t>{shared}</t></si></sst>",
        "xl/worksheets/s.xml": f"<worksheet {MAIN}><sheetData>{rows}</sheetData>{after}</worksheet>",
    }
    return archive(folder / "a.xlsx", parts)


def xlsx_up_to(folder, row, column):
    address = f"{openpyxl.utils.get_column_letter(column)}{row}"
    return raw_xlsx(folder, f"{TOP}<row r='{row}'><c t='n' r='{address}'><v>7</v></c></row>")


def xls_up_to(folder, row, column):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    sheet.write(0, 0, "A text.")
    sheet.write(row - 1, column - 1, 7)
    book.save(str(folder / "a.xls"))
    return folder / "a.xls"


def xlsb_up_to(folder, row, column):
    def record(kind, content=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind % 128 + 128, kind // 128])) + bytes([len(content)]) + content
        )

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    first = record(0, bytes(17)) + record(6, bytes(8) + wide("A text."))
    last = record(0, struct.pack("<I13x", row - 1)) + record(5, struct.pack("<IId", column - 1, 0, 7))
    sheet = record(156, struct.pack("<II", 0, 1) + wide("worksheet") + wide("S"))
    parts = {
        "_rels/.rels": relationships(officeDocument="xl/workbook.bin"),
        "xl/workbook.bin": record(131) + record(143) + sheet + record(144) + record(157) + record(132),
        "xl/_rels/workbook.bin.rels": relationships(worksheet="worksheets/s.bin"),
        "xl/worksheets/s.bin": b"".join(
            [record(129), record(148, bytes(16)), record(145), first, last, record(146), record(130)]
        ),
    }
    return archive(folder / "a.xlsb", parts)


def ods_of(folder, *rows):
    """Each row is its number of repeats, and then its cells as (repeats, text)."""
    sheet = table.Table(name="S")
    for repeats, *cells in rows:
        sheet.addElement(line := table.TableRow(numberrowsrepeated=repeats))
        for width, content in cells:
            line.addElement(cell := table.TableCell(numbercolumnsrepeated=width))
            if content:
                cell.setAttribute("valuetype", "string")
                cell.addElement(text.P(text=content))
    document = opendocument.OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(sheet)
    document.save(str(folder / "a.ods"))
    return folder / "a.ods"


def ods_up_to(folder, row, column):
    return ods_of(folder, (1, (1, "A text.")), (row - 2, (1, "")), (1, (column - 1, ""), (1, "7")))


def last_row(path):
    def read():
        try:
            return max(EXCEL.read(Source(str(path))))
        finally:  # The peak of calamine's process, in kB, starts at that of the process which starts it.
            own, calamines = (
                resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            )
            assert calamines <= max(own, 1_000_000)

    return capped(read, megabytes=600)


FAR_CELLS = [(xlsx_up_to, 2**20, 95), (xlsb_up_to, 6000, 2**14), (xls_up_to, 2**16, 256), (ods_up_to, 90_000, 1024)]


@pytest.mark.parametrize(("write", "row", "column"), FAR_CELLS)
def test_a_stray_cell_is_read_and_a_far_one_is_refused(write, row, column, tmp_path):
    assert last_row(write(tmp_path, 20_000, 3)) == [20_000, ["", "", "7"]]
    with pytest.raises(tercet.TercetError, match=r"spans more than the limit.*Clear the cells"):
        last_row(write(tmp_path, row, column))


def test_a_lone_far_cell_is_refused_with_its_place(tmp_path):
    with pytest.raises(tercet.TercetError, match="up to row 1,048,576 and column 16,384"):
        last_row(raw_xlsx(tmp_path, '<row r="1048576"><c r="XFD1048576"><v>7</v></c></row>'))


def test_a_far_cell_in_another_sheet_does_no_harm(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A text."])
    other = book.create_sheet()
    other["A1"] = other["XFD1048576"] = "far"
    book.save(tmp_path / "a.xlsx")
    assert last_row(tmp_path / "a.xlsx") == [1, ["A text."]]


def test_repeated_cells_are_read_unless_they_would_fill_the_memory(tmp_path):
    assert last_row(ods_of(tmp_path, (3, (2, "a")), (2**20 - 3, (2**14, "")))) == [3, ["a", "a"]]
    with pytest.raises(tercet.TercetError, match="spans more than the limit"):
        last_row(ods_of(tmp_path, (100_000, (10, "long " * 6000))))


@pytest.mark.slow
def test_a_shared_text_is_read_unless_its_copies_would_fill_the_memory(tmp_path):
    assert last_row(raw_xlsx(tmp_path, TOP * 1000, shared="long" * 8000)) == [1000, ["long" * 8000]]
    with pytest.raises(tercet.TercetError, match="spans more than the limit"):
        last_row(raw_xlsx(tmp_path, TOP * 200_000, shared="long" * 8000))


def test_merged_ranges_cost_no_more_than_the_rows_that_they_cover(tmp_path):
    rows = TOP + '<row r="50000"><c r="B50000"><v>7</v></c></row>'
    merged = "<mergeCells>" + '<mergeCell ref="A1:XFD1048576"/>' * 1000 + "</mergeCells>"
    assert last_row(raw_xlsx(tmp_path, rows, merged)) == [50_000, ["A text.", "7"]]
    with pytest.raises(tercet.TercetError, match="merged cells repeat more than the limit"):
        last_row(raw_xlsx(tmp_path, rows, merged, shared="long" * 8000))


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ('<mergeCells><mergeCell ref="A2:XFD1048576"/></mergeCells>', "the results do not fit"),
        ("<ext/>" * 10_000_000, "more than the limit of 3,000,000 tags"),
    ],
    ids=["merged", "tags"],
)
def test_a_sheet_that_cannot_be_copied_in_little_memory_is_refused(after, message, tmp_path):
    inputs = map(read_text_inputs, [Source(str(raw_xlsx(tmp_path, TOP, after)), header=False)], [False])
    with pytest.raises(tercet.TercetError, match=message):
        capped(lambda: write_table(tmp_path / "o.xlsx", inputs, ["new"], lambda rows, _: ([1] for _ in rows)), 1000)
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


def test_cells_keep_their_types_in_a_table_that_starts_anywhere(tmp_path):
    values = [datetime.datetime(2024, 1, 2, 3, 4), datetime.time(9, 30), datetime.timedelta(hours=30), True, 0.1, 7]
    book = openpyxl.Workbook()
    for column, value in enumerate([*values, 7], start=2):
        cell = book.active.cell(3, column, value)
    cell.number_format = "0000"
    book.save(tmp_path / "a.xlsx")
    number, cells = max(EXCEL.read(Source(str(tmp_path / "a.xlsx"))))
    assert (number, [getattr(cell, "value", cell) for cell in cells]) == (3, ["", *values, "0007"])
