import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text
from openpyxl.styles import PatternFill
from tables import ENGLISH, MOODS, described, first

import tercet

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
