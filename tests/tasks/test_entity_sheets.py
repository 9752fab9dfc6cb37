"""Entities go into a sheet as a column for each type, or as a row each."""

import csv

import openpyxl
import pytest
from tables import write_csv

import tercet

ROWS = [["id", "text"], ["a", "Ada met Tom in Oslo"], ["b", "we met in time"], ["c", ""]]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    tagged = [(ROWS[1][1], "B-PER O B-PER O B-LOC"), (ROWS[2][1], "O O O O")]
    rows = [{"tokens": text.split(), "tags": tags.split()} for text, tags in tagged]
    folder = tmp_path_factory.mktemp("tagger")
    options = {"config_overrides": "hidden_size=32,num_hidden_layers=1,num_attention_heads=2", "max_steps": 30}
    tercet.train("tag", train_file=rows, validation_file=rows, output_dir=folder, **options)
    return folder


@pytest.fixture(params=[".csv", ".xlsx"])
def predicted(request, tagger, tmp_path):
    source, output = (tmp_path / f"{name}{request.param}" for name in ("in", "out"))

    def through_csv(**options):
        tercet.predict(tagger, write_csv(source, ROWS), output=output, **options)
        return list(csv.reader(output.read_text("utf-8-sig").splitlines()))

    def through_workbook(**options):
        workbook = openpyxl.Workbook()
        for row in ROWS:
            workbook.active.append(row)
        workbook.save(source)
        tercet.predict(tagger, source, output=output, **options)
        rows = openpyxl.load_workbook(output).active.values
        return [["" if cell is None else str(cell) for cell in row] for row in rows]

    return through_csv if request.param == ".csv" else through_workbook


def test_each_type_gets_a_column(predicted):
    assert [row[2:] for row in predicted()] == [
        ["predicted_LOC", "predicted_PER"],
        ["Oslo", "Ada; Tom"],
        ["", ""],
        ["", ""],
    ]


def test_each_entity_gets_a_row_and_a_text_without_one_keeps_its_row(predicted):
    header, *rows = predicted(layout="rows")
    assert header[2:] == [f"predicted_{name}" for name in ("entity", "type", "start", "end", "score")]
    assert [[row[0], *row[2:6]] for row in rows] == [
        ["a", "Ada", "PER", "0", "3"],
        ["a", "Tom", "PER", "8", "11"],
        ["a", "Oslo", "LOC", "15", "19"],
        *([name, "", "", "", ""] for name in "bc"),
    ]


def test_results_without_a_table_have_the_number_of_their_input(tagger):
    results = tercet.predict(tagger, [ROWS[2][1], ROWS[1][1]], layout="rows")
    assert [(one["row"], one["entity"]) for one in results] == [(1, None), (2, "Ada"), (2, "Tom"), (2, "Oslo")]
