"""An error of a spreadsheet, such as #N/A, is no label, score, target or text."""

import json

import numpy as np
import openpyxl
import pytest
from tables import CHINESE, ENGLISH, MOODS, described, write_csv

from tercet.data.sources.source import Source
from tercet.tasks.forecasting.reader import read_series

ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#¡VALOR!", "#Н/Д", "Err:502"]
OTHER_TEXTS = [f"Item number {number} has not come yet." for number in range(33)]
SCORES = [str(number / 10 + 0.05)[:4] for number in range(24)]
TAGS = [" ".join(["O", "B-THING", *["O"] * (len(text.split()) - 2)]) for text in ENGLISH]
SPANS = [json.dumps([[0, 4, "WORD"]])] * 24
TABLES = {  # the task, the header, and the columns. The last column gets the errors.
    "classes": ("classify", ["remark", "verdict"], [ENGLISH, MOODS]),
    "scores": ("classify", ["remark", "grade"], [ENGLISH, SCORES]),
    "flags": ("classify", ["text", "a", "b", "c"], [ENGLISH, "01" * 12, "0011" * 6, "011" * 8]),
    "vectors": ("classify", ["text", "labels"], [ENGLISH, ["[0, 1]", "[1, 1]"] * 12]),
    "targets": ("seq2seq", ["en", "zh"], [ENGLISH, CHINESE]),
    "replies": ("gpt", ["prompt", "completion"], [ENGLISH, CHINESE]),
    "answers": ("qa", ["question", "context", "what"], [["What?"] * 24, ENGLISH, [one.split()[1] for one in ENGLISH]]),
    "groups": ("embed", ["remark", "verdict"], [ENGLISH, MOODS]),
    "similarities": ("embed", ["sentence1", "sentence2", "score"], [ENGLISH, ENGLISH[::-1], SCORES]),
    "matches": ("embed", ["anchor", "positive"], [ENGLISH, CHINESE]),
    "tags": ("tag", ["tokens", "tags"], [ENGLISH, TAGS]),
    "spans": ("tag", ["text", "entities"], [ENGLISH, SPANS]),
}


def write(path, rows):
    if path.suffix == ".csv":
        return write_csv(path, rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))  # openpyxl writes the seven classic errors as errors
    book.save(path)
    return str(path)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("kind", TABLES)
def test_rows_with_errors_change_nothing_even_if_they_are_most_rows(kind, extension, tmp_path):
    task, header, columns = TABLES[kind]
    rows = list(zip(*columns, strict=True))
    failed = [
        [text if cell in ENGLISH else cell for cell in rows[0][:-1]] + [error]
        for text, error in zip(OTHER_TEXTS, ERRORS * 3, strict=True)
    ]
    clean = described(task, write(tmp_path / f"clean.{extension}", [header, *rows]))
    found = described(task, write(tmp_path / f"a.{extension}", [header, *failed[:20], *rows, *failed[20:]]))
    assert sum(found["skipped"].values()) == len(failed)
    assert found | {"skipped": {}} == clean
    assert clean["examples"] == 24


@pytest.mark.parametrize("encoding", ["utf-8", "cp1250", "iso8859-2"])
def test_a_small_polish_table_with_failed_lookups(encoding, tmp_path):
    rows = [
        ["Przesyłka dotarła późno i była uszkodzona.", "zła"],
        ["Dziękuję, wszystko działa świetnie.", "dobra"],
        ["Nikt nie odebrał telefonu przez całą noc.", "#N/A"],
        ["Łóżko było wygodne i duże.", "dobra"],
        ["Cena jest rozsądna jak na centrum miasta.", "#N/D!"],
        ["Śniadanie było zimne, a kawa gorzka.", "zła"],
    ]
    found = described("classify", write_csv(tmp_path / "a.csv", [["opinia", "ocena"], *rows], ";", encoding))
    assert found["records"] == [{"text": text, "label": label} for text, label in rows if label[0] != "#"]
    assert sum(found["skipped"].values()) == 2


def test_a_sentence_with_an_error_for_one_tag_is_skipped(tmp_path):
    rows = [["Ada", "B-PER"], ["left", "O"], [], ["Paris", "#N/A"], ["is", "O"], [], ["Bob", "B-PER"]]
    found = described("tag", write_csv(tmp_path / "a.conll", rows, "\t"))
    assert (found["first"], sum(found["skipped"].values())) == ([["Ada left"], ["Bob"]], 1)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_an_error_in_a_series_is_a_missing_value(extension, tmp_path):
    rows = [["day", "sales"], [1, 5], [2, "#DIV/0!"], [3, "#N/A"], [4, 7], ["#N/A", "#N/A"]]
    series = read_series(Source(write(tmp_path / f"a.{extension}", rows)))
    np.testing.assert_array_equal(series.values[:, 0], [5, np.nan, np.nan, 7])


def test_a_hashtag_is_a_label_and_the_nan_of_pandas_is_none(tmp_path):
    rows = zip(ENGLISH, ["#WOW!", "#fail", "nan"] * 8, strict=True)
    assert described("classify", write_csv(tmp_path / "a.csv", rows))["labels"] == {"#WOW!": 8, "#fail": 8}


@pytest.mark.parametrize(
    ("task", "name"),
    [("bert", "a.txt"), ("gpt", "a.txt"), ("embed", "a.txt"), ("tag", "a.conll"), ("seq2seq", "a.tsv")],
)
def test_a_file_without_examples_is_refused(task, name, cli, tmp_path):
    (tmp_path / name).write_text("\n")
    assert f"{name} holds no" in cli("data", task, "--train_file", tmp_path / name, status=2).err
