"""Results go back into the user's table, and a model remembers the columns that it was trained on."""

import csv
import json
import os
import tracemalloc
from itertools import islice, repeat
from pathlib import Path

import openpyxl
import pytest
from helpers import SMALL, sentences, write_lines
from tables import write_csv

import tercet
from tercet.data.output.table_output import write_table
from tercet.data.readers.inputs import InputRow, Inputs

HEADER = ["Order", "Shop", "Remark", "Animal"]
ROWS = [
    [f"{number:04}", f"shop {number % 3}", " ".join(words) + ".", words[1]]
    for number, words in enumerate(sentences(300))
]
NEW = [
    ["0007", "=1+1", "red cat runs here.", ""],
    ["", "", "", ""],
    ["0009", "@x", "", ""],
    ["10", "-5", "a\ndog.", ""],
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("animals")
    options = {"columns": "Remark,Animal", "config_overrides": SMALL, "max_steps": 100, "tokenizer_type": "bpe"}
    tercet.train(
        "classify", train_file=write_csv(folder / "a.csv", [HEADER, *ROWS]), output_dir=folder / "m", **options
    )
    return folder / "m"


def read_back(path):
    if path.suffix == ".xlsx":
        cells = list(openpyxl.load_workbook(path).active.iter_rows())
        assert all(cell.data_type != "f" for row in cells for cell in row)
        return [["" if cell.value is None else cell.value for cell in row] for row in cells]
    if path.suffix == ".jsonl":
        objects = list(map(json.loads, path.read_text("utf-8").splitlines()))
        return [list(objects[0]), *(["" if cell is None else cell for cell in row.values()] for row in objects)]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "jsonl"])
def test_every_row_comes_back_as_it_was_with_one_result(extension, model, cli, tmp_path):
    output = tmp_path / f"out.{extension}"
    run = cli("predict", model, "--input", write_csv(tmp_path / "new.csv", [HEADER, *NEW]), "--output", output)
    header, *rows = read_back(output)
    assert (run.out, header) == ("", [*HEADER, "predicted_label", "predicted_score", "needs_review", "unfamiliar"])
    quote = "'" if extension in ("csv", "tsv") else ""  # or a spreadsheet would run the cell
    assert [row[:4] for row in rows] == [
        [quote + cell if cell[:1] in ("=", "@") else cell for cell in row] for row in NEW
    ]
    assert [row[4] for row in rows[:3]] == ["cat", "", ""]
    assert float(rows[0][5]) == pytest.approx(tercet.predict(model, [NEW[0][2]])[0]["score"], abs=1e-5)


def test_a_file_like_the_training_file_needs_no_flags(model, tmp_path):
    for name in ("a.csv", "a.txt"):
        path = write_csv(tmp_path / name, [row[::-1] for row in [HEADER, *ROWS[:20]]])
        assert [result["label"] for result in tercet.predict(model, path)] == [row[3] for row in ROWS[:20]]
        assert tercet.evaluate(model, path)["accuracy"] == 1
    assert "shop" not in (model / "config.json").read_text().lower()


def test_numbered_columns_do_not_make_the_header_a_row(model, tmp_path):
    results = tercet.predict(model, write_csv(tmp_path / "a.csv", [HEADER, *ROWS[:20]]), columns="3")
    assert [result["label"] for result in results] == [row[3] for row in ROWS[:20]]


def test_a_model_of_single_texts_refuses_a_pair(model, tmp_path):
    path = write_csv(tmp_path / "a.csv", [["sentence1", "sentence2", "label"], ["A cat.", "A dog.", "cat"]])
    for use in (tercet.predict, tercet.evaluate):
        with pytest.raises(tercet.TercetError, match="a pair of texts, but the model reads one text"):
            use(model, path)


def test_the_output_is_whole_or_absent_and_never_the_input(model, tmp_path):
    path = write_csv(tmp_path / "a.csv", [HEADER, *ROWS])
    os.link(path, tmp_path / "link.csv")
    with pytest.raises(tercet.TercetError, match="would replace the input"):
        tercet.predict(model, path, output=tmp_path / "link.csv")
    broken = write_csv(tmp_path / "b.csv", [HEADER, *ROWS * 5, ["too", "many", "cells", "in", "here"]])
    before = Path(path).read_bytes()
    with pytest.raises(tercet.TercetError, match="line 1502"):
        tercet.predict(model, broken, output=path)
    assert Path(path).read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "b.csv", "link.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_rows_are_written_in_constant_memory(name, tmp_path):
    rows = islice(repeat(InputRow(["x" * 2000], ["x"])), 10_000)
    tracemalloc.start()
    write_table(tmp_path / name, [Inputs(["text"], rows)], ["new"], lambda rows, total: ([1] for _ in rows))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / name).stat().st_size / 10


def test_translations_stand_beside_their_rows(translator, tmp_path):
    path = write_csv(tmp_path / "a.csv", [["id", "source"], ["007", "dog."], ["008", ""], ["009", "red cat."]])
    tercet.translate(translator.folder, path, output=tmp_path / "out.csv")
    assert read_back(tmp_path / "out.csv") == [
        ["id", "source", "predicted_translation"],
        ["007", "dog.", "狗。"],
        ["008", "", ""],
        ["009", "red cat.", "红猫。"],
    ]


@pytest.mark.parametrize(
    ("task", "rows", "new_columns"),
    [
        ("tag", [{"text": row[2], "label": [[0, 3, "X"]]} for row in ROWS], ["X"]),
        (
            "qa",
            [{"question": "Who?", "context": row[2], "answer": row[3]} for row in ROWS],
            ["answer", "score", "start", "end"],
        ),
        ("forecast", [{"day": number, "sales": number % 7} for number in range(300)], ["time", "sales"]),
    ],
)
def test_the_other_tasks_add_their_own_columns(task, rows, new_columns, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", rows)
    tercet.train(task, train_file=path, output_dir=tmp_path / "model", config_overrides=SMALL, max_steps=1)
    tercet.predict(tmp_path / "model", path, output=tmp_path / "out.csv")
    header, *written = read_back(tmp_path / "out.csv")
    assert header == [*rows[0], *(f"predicted_{name}" for name in new_columns)]
    assert len(written) == len(rows) + (8 if task == "forecast" else 0)


def test_validation_rows_that_were_trained_on_are_left_out_and_counted(cli, tmp_path):
    training = write_csv(tmp_path / "a.csv", [row[2:] for row in ROWS])
    unseen = [["a cat sits on the mat.", "cat"], ["a dog lies in the sun.", "dog"]]
    validation = write_csv(tmp_path / "b.csv", [*(row[2:] for row in ROWS[:8]), *unseen])
    flags = "--output_dir", tmp_path / "model", "--config_overrides", SMALL, "--max_steps", 20
    run = cli("train", "classify", "--train_file", training, "--validation_file", validation, *flags)
    assert "Skipped 8: validation examples that are in the training data too" in run.err
    alone = tercet.evaluate(tmp_path / "model", write_csv(tmp_path / "c.csv", unseen))
    metrics = json.loads(run.out)
    assert (metrics["validation_examples"], metrics["accuracy"]) == (2, alone["accuracy"])


def test_skipped_dialogues_are_no_training_examples(tmp_path):
    rows = [
        {"prompt": row[2] * (20 if number % 2 else 1), "completion": "Yes."} for number, row in enumerate(ROWS[:24])
    ]
    path = write_lines(tmp_path / "a.jsonl", rows)
    options = {"tokenizer_type": "char", "max_seq_length": 100, "config_overrides": SMALL, "max_steps": 1}
    metrics = tercet.train("gpt", train_file=path, validation_file=path, output_dir=tmp_path / "model", **options)
    assert metrics["train_examples"] == 12


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_header_above_a_few_codes_is_not_predicted(model, count, cli, tmp_path):
    rows = [[f"A100{number}", f"房间很干净，第{number}次来住了。"] for number in range(count)]
    source = write_csv(tmp_path / "new.csv", [["订单号", "评论"], *rows])
    cli("predict", model, "--input", source, "--output", tmp_path / "out.csv")
    header, *written = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header[:3] == ["订单号", "评论", "predicted_label"]
    assert [row[:2] for row in written] == rows


def test_the_progress_bar_counts_rows_when_they_are_answered(model, monkeypatch):
    updates = []
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, rows=1: updates.append(rows))
    assert len(tercet.predict(model, ["red cat runs here."] * 600)) == 600
    assert updates[-2:] == [512, 88]
