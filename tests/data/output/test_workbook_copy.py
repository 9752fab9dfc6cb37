"""From a workbook to a workbook, the result is the user's own workbook with new columns."""

import re
import tracemalloc
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.table import Table
from python_calamine import CalamineWorkbook
from tables import ENGLISH, write_csv

import tercet
from tercet.data.output.table_output import write_table
from tercet.data.output.workbook_copy import UsersSheet
from tercet.data.readers.inputs import read_text_inputs
from tercet.data.sources.source import Source
from tercet.inference.predict import SeriesRun

SHEET = "xl/worksheets/sheet1.xml"
TEXTS = ENGLISH[:4]
NAMES = ["predicted_label", "predicted_score"]


def results(rows, total):
    return ([None, None] if row.is_empty else [f"={row.texts[0]}", 0.25] for row in rows)


def extend(*paths, output="out.xlsx", **settings):
    sources = [Source(str(path), one_of_several=len(paths) > 1, **settings) for path in paths]
    write_table(paths[0].with_name(output), (read_text_inputs(one, False) for one in sources), NAMES, results)
    return paths[0].with_name(output)


def small_book(header=("id", "text")):
    book = openpyxl.Workbook()
    for row in [*([header] if header else []), *enumerate(TEXTS, start=1)]:
        book.active.append(row)
    return book


def saved(book, path, change=None):
    """Save a workbook. `change` edits its parts, to give it what openpyxl cannot write."""
    book.save(path)
    if change:
        change(parts := parts_of(path))
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
    return path


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def values(path, sheet=0):
    return (
        CalamineWorkbook.from_path(path)
        .get_sheet_by_index(sheet, load_merged_cells=False)
        .to_python(skip_empty_area=False)
    )


def test_everything_in_the_workbook_stays(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Reviews of March"])
    sheet.merge_cells("A1:K1")
    sheet.append(["text", "price", "twice", "note"])
    for number, text in enumerate(TEXTS, start=3):
        sheet.append([text, 12.5, f"=B{number}*2", ["#N/A", 1e23, 500, None][number - 3]])
    sheet.merge_cells("D5:D6")
    sheet["B3"].number_format = "0.00"
    sheet["D2"].font = Font(bold=True)
    sheet["A3"].hyperlink = "https://example.org/"
    sheet["A4"].comment = Comment("Ask again", "Ada")
    sheet.column_dimensions["A"].width = 44
    sheet.add_chart(chart := BarChart(), "H3")
    chart.add_data(Reference(sheet, 2, 3, 2, 6))
    book.create_sheet("Notes").append(["Keep me"])

    def store_values(parts):
        parts[SHEET] = re.sub(rb"</f><v(></v| ?/)>", b"</f><v>25</v>", parts[SHEET])

    path = saved(book, tmp_path / "a.xlsx", store_values)
    output = extend(path)
    old, new = parts_of(path), parts_of(output)
    assert list(new) == list(old)
    assert [name for name in old if new[name] != old[name]] == [SHEET]
    without_new_cells = re.sub(rb'<c r="[EF]\d".*?</c>', b"", new[SHEET])
    assert without_new_cells[without_new_cells.index(b"<worksheet") :] == old[SHEET].replace(b"<v></v>", b"<v/>")
    assert [row[2:6] for row in values(output)[1:]] == [
        ["twice", "note", *NAMES],
        *([25, note, f"={text}", 0.25] for text, note in zip(TEXTS, ["", 1e23, 500, ""], strict=True)),
    ]
    sheet = openpyxl.load_workbook(output).active
    assert (sheet["D3"].data_type, sheet["E3"].data_type, sheet["F2"].font.bold) == ("e", "s", True)


def test_the_chosen_sheet_gets_the_columns_and_an_empty_row_gets_none(tmp_path):
    book = small_book()
    sheet = book.create_sheet("It's new")
    for row, cells in {3: ["id", "text"], 4: [1, TEXTS[0]], 7: [2, TEXTS[1]], 8: [3, "#NAME?"]}.items():
        for column, cell in enumerate(cells, start=2):
            sheet.cell(row, column, cell)
    output = extend(path := saved(book, tmp_path / "a.xlsx"), sheet="2")
    assert values(output) == values(path)
    found = [row[3] for row in values(output, 1)]
    assert found == ["", "", NAMES[0], f"={TEXTS[0]}", "", "", f"={TEXTS[1]}", ""]


def test_a_sheet_without_a_header_gets_no_header(tmp_path):
    output = extend(saved(small_book(header=None), tmp_path / "a.xlsx"))
    assert values(output) == [[number, text, f"={text}", 0.25] for number, text in enumerate(TEXTS, start=1)]


@pytest.mark.parametrize("obstacle", ["formula", "merge", "table"])
def test_the_columns_go_to_the_right_of_what_is_in_the_way(obstacle, tmp_path):
    book = small_book()
    if obstacle == "formula":  # without a stored value, so the cell reads as empty
        book.active["D3"] = "=A3"
    elif obstacle == "merge":
        book.active.merge_cells("C2:D3")
    else:
        book.active["C9"], book.active["D9"] = "rate", "year"
        book.active.add_table(Table(displayName="Rates", ref="C9:D10"))
    output = extend(saved(book, tmp_path / "a.xlsx"))
    assert [row[2:] for row in values(output)[:2]] == [["", "", *NAMES], ["", "", f"={TEXTS[0]}", 0.25]]


def test_a_sheet_without_room_is_refused(tmp_path):
    book = small_book()
    book.active.merge_cells("A7:XFD7")
    with pytest.raises(tercet.TercetError, match="in use up to column XFD"):
        extend(saved(book, tmp_path / "a.xlsx"))
    assert not (tmp_path / "out.xlsx").exists()


def test_a_damaged_part_is_reported(tmp_path):
    path = saved(small_book(), tmp_path / "a.xlsx", lambda parts: parts.update({"xl/media/a.png": b"an image"}))
    path.write_bytes(path.read_bytes().replace(b"an image", b"a damage"))
    with pytest.raises(tercet.TercetError, match=r"a\.xlsx, which is damaged"):
        extend(path)


def test_hidden_columns_and_empty_cells_with_a_style_show_the_results(tmp_path):
    book = small_book()
    book.active.column_dimensions.group("C", "Z", hidden=True)
    book.active["C2"].fill = book.active["F2"].fill = PatternFill("solid", fgColor="FF0000")
    book.active["D2"].number_format = "yyyy-mm-dd"
    sheet = openpyxl.load_workbook(extend(saved(book, tmp_path / "a.xlsx"))).active
    assert [(one.min, one.max, one.hidden) for one in sheet.column_dimensions.values()] == [
        (3, 3, False),
        (4, 4, False),
        (5, 26, True),
    ]
    assert [sheet[name].value for name in ("C2", "D2")] == [f"={TEXTS[0]}", 0.25]
    assert [sheet[name].fill.fgColor.rgb for name in ("C2", "F2")] == ["00FF0000"] * 2


def test_a_filter_takes_in_the_new_columns(tmp_path):
    book = small_book()
    book.active.auto_filter.ref = "A1:B5"
    output = extend(saved(book, tmp_path / "a.xlsx"))
    assert openpyxl.load_workbook(output).active.auto_filter.ref == "A1:D5"
    assert b"!$A$1:$D$5<" in parts_of(output)["xl/workbook.xml"]


def test_a_table_takes_in_the_new_columns_again_and_again(tmp_path):
    book = small_book(("Predicted_Label", "text"))
    book.active.append([None, "Total"])
    book.active.add_table(Table(displayName="Reviews", ref="A1:B6", totalsRowCount=1))
    output = extend(extend(saved(book, tmp_path / "a.xlsx")), output="again.xlsx")
    table = openpyxl.load_workbook(output).active.tables["Reviews"]
    header, *_, totals = values(output)
    assert header[2:] == ["predicted_label_2", "predicted_score", "predicted_label_3", "predicted_score_2"]
    assert (table.ref, table.column_names, totals[2:]) == ("A1:F6", header, [""] * 4)
    assert [column.id for column in table.tableColumns] == [1, 2, 3, 4, 5, 6]


def test_rows_and_cells_may_lack_addresses_and_have_a_prefix(tmp_path):
    def as_other_programs_write(parts):
        xml = re.sub(rb' r="\w+"', b"", parts[SHEET])
        parts[SHEET] = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")

    output = extend(saved(small_book(), tmp_path / "a.xlsx", as_other_programs_write))
    expected = [("id", "text", *NAMES), *((n, text, f"={text}", 0.25) for n, text in enumerate(TEXTS, start=1))]
    assert list(openpyxl.load_workbook(output).active.values) == expected


def test_macros_stay_in_xlsm_and_their_loss_in_xlsx_is_named(tmp_path, caplog):
    ordinary = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"

    def add_macros(parts):
        declared = b'<Override PartName="/xl/vbaProject.bin" ContentType="application/vnd.ms-office.vbaProject"/>'
        types = parts["[Content_Types].xml"].replace(ordinary, b"application/vnd.ms-excel.sheet.macroEnabled.main+xml")
        parts["[Content_Types].xml"] = types.replace(b"</Types>", declared + b"</Types>")
        kind = b"http://schemas.microsoft.com/office/2006/relationships/vbaProject"
        link = b'<Relationship Id="m" Type="%s" Target="vbaProject.bin"/></Relationships>' % kind
        parts["xl/_rels/workbook.xml.rels"] = parts["xl/_rels/workbook.xml.rels"].replace(b"</Relationships>", link)
        parts["xl/vbaProject.bin"] = b"macros"

    path = saved(small_book(), tmp_path / "a.xlsm", add_macros)
    assert parts_of(extend(path, output="out.xlsm")) | {SHEET: b""} == parts_of(path) | {SHEET: b""}
    assert "macros" not in caplog.text.replace(str(tmp_path), "")
    parts = parts_of(extend(path))
    assert "cannot hold the macros" in caplog.text
    assert ordinary in parts["[Content_Types].xml"]
    assert not any("vbaProject" in name or b"vbaProject" in content for name, content in parts.items())


def test_other_workbooks_give_their_values_and_the_loss_is_named(tmp_path, caplog):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Reviews")
    for row, cells in enumerate([["text", "amount"], [TEXTS[0], 1e23], [TEXTS[1]], [TEXTS[2]]]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    sheet.write_merge(2, 3, 1, 1, 500)
    book.save(str(tmp_path / "a.xls"))
    assert [row[1] for row in values(extend(tmp_path / "a.xls"))] == ["amount", 1e23, 500, ""]
    assert "a.xls, but not its formulas" in caplog.text
    assert len(values(extend(*(saved(small_book(), tmp_path / name) for name in ("b.xlsx", "c.xlsx"))))) == 9
    assert "b.xlsx, but not its formulas" in caplog.text


def test_errors_and_large_numbers_come_back_in_csv(tmp_path):
    book = small_book()
    book.active["A2"], book.active["A3"] = "#N/A", 1e23
    lines = extend(saved(book, tmp_path / "a.xlsx"), output="out.csv").read_text("utf-8-sig").splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "#N/A", "1e+23", "3", "4"]


def test_a_forecast_goes_below_the_series(tmp_path):
    book = openpyxl.Workbook()
    for row in [["day", "sales"], [1, 5], [2, 6], [3, 7]]:
        book.active.append(row)
    book.active["A6"].font = Font(bold=True)
    book.create_sheet("Notes").append(["Keep me"])
    steps = [{"time": day, "channel": "sales", "prediction": day + 4.5} for day in (4, 5, 6)]
    SeriesRun(lambda source: steps).write([Source(str(saved(book, tmp_path / "a.xlsx")))], tmp_path / "out.xlsx")
    rows = values(tmp_path / "out.xlsx")
    assert rows[0] == ["day", "sales", "predicted_time", "predicted_sales"]
    assert rows[3:] == [[3, 7, "", ""], ["", "", 4, 8.5], ["", "", 5, 9.5], ["", "", 6, 10.5]]
    assert values(tmp_path / "out.xlsx", 1) == [["Keep me"]]


def test_a_sheet_is_copied_in_constant_memory(tmp_path):
    def add_rows(parts):
        row = b'<row><c t="inlineStr"><is><t>%s</t></is></c></row>' % (b"x" * 2000)
        parts[SHEET] = parts[SHEET].replace(b"</sheetData>", row * 5000 + b"</sheetData>")

    sheet = UsersSheet(str(saved(small_book(), tmp_path / "a.xlsx", add_rows)), "Sheet", SHEET)
    tracemalloc.start()
    sheet.write_copy(tmp_path / "out.xlsx", 1, 5005, ["new"], ((number, [number]) for number in range(2, 5006)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20  # the sheet has 10 MB
    assert values(tmp_path / "out.xlsx")[-1][-1] == 5005


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3", "-12", "0", ""], [3, -12, 0, ""]),
        (["12.50", "0.30000000000000004", "1e23", "NA"], [12.5, 0.30000000000000004, 1e23, "NA"]),
        (["1234", "0007", "56", "7"], None),
        (["110101199001011234", "5", "6", "7"], None),
        (["+8613800138000", "13800138000", "6", "7"], None),
        (["12E3", "1e999", "6", "7"], None),
        (["950", "1.020", "980", "1.100"], None),
        (["0.12345678901234567890123", "1.5", "2.5", "3.5"], None),
    ],
)
def test_a_column_of_a_csv_file_becomes_numbers_if_no_cell_changes(cells, expected, tmp_path):
    write_csv(tmp_path / "a.csv", [["text", "amount"], *zip(TEXTS, cells, strict=True)])
    output = extend(tmp_path / "a.csv")
    assert [row[1] for row in values(output)[1:]] == (expected or cells)
    assert openpyxl.load_workbook(output).active["B2"].number_format == ("0.00" if cells[0] == "12.50" else "General")


def test_a_cell_with_control_characters_is_written_whole_or_refused(tmp_path):
    write_csv(tmp_path / "a.csv", [["text"], [text := "a\x1b_x0041_" * 1000]])
    assert values(extend(tmp_path / "a.csv", header=True))[1][:2] == [text, f"={text}"]
    write_csv(tmp_path / "a.csv", [["text"], [text * 3]])
    with pytest.raises(tercet.TercetError, match="32,767 characters in a cell"):
        extend(tmp_path / "a.csv", header=True)
