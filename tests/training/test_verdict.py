"""The wording of the verdict, the figures behind its page, and the rows of errors.csv."""

import csv
import json
import shutil
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import SMALL, sentences

import tercet
from tercet.data.sources.resolve import find_sources
from tercet.data.sources.source import Source
from tercet.metrics.label_metrics import Judgement, accuracy_by_share, break_down
from tercet.tasks.classification.reader import read_labelled
from tercet.training.report.verdict import verdict_of
from tercet.training.report.wrong_rows import find_wrong_rows, write_errors

HEADER = ["Ticket", "Message", "Category"]
TICKETS = [[f"T-{n:03}", f"{' '.join(words)}.\nSent at {n}.", words[1]] for n, words in enumerate(sentences(60))]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def errors_of(data, folder, change=lambda: None):
    """Return the rows of errors.csv for a model that is always wrong."""
    sources = find_sources(data, Source(""))
    records = [record for source in sources for record in read_labelled(source)]
    judgements = [Judgement("\n".join(record.texts), {0: record.label}, {0: "fish"}, 0.5) for record in records]
    change()
    write_errors(folder / "errors.csv", find_wrong_rows(judgements, [one.where for one in records], sources, 600))
    return read_csv(folder / "errors.csv")


@pytest.mark.parametrize(("kind", "first"), [("csv", 2), ("xlsx", 2), ("jsonl", 1), ("frame", 1)])
def test_a_wrong_row_has_its_number_and_its_own_columns(kind, first, tmp_path):
    tickets = [*TICKETS[:3], ["T-unlabelled", "no label yet", ""], *TICKETS[3:], ["T-again", TICKETS[0][1], "cat"]]
    data = (
        pd.DataFrame(tickets, columns=HEADER) if kind == "frame" else save(tmp_path / f"a.{kind}", [HEADER, *tickets])
    )
    errors = errors_of(data, tmp_path)
    assert list(errors[0]) == ["row", *HEADER, "predicted_label", "predicted_score"]
    expected = [[str(number), *row, "fish", "0.5"] for number, row in enumerate(tickets, first) if row[2]]
    assert [list(row.values()) for row in errors] == expected


def test_several_files_a_title_and_columns_with_our_names(tmp_path):
    rows = [[number, text, label] for number, (_, text, label) in enumerate(TICKETS, 100)]
    files = [save(tmp_path / name, [["Export"], [], ["row", "text", "label"], *rows]) for name in ("a.csv", "b.csv")]
    errors = errors_of(files, tmp_path)
    assert list(errors[61].items())[:3] == [("file", str(files[1])), ("row_2", "5"), ("row", "101")]


def test_without_a_header_the_text_and_the_label_are_named(tmp_path):
    errors = errors_of(save(tmp_path / "a.tsv", [[label, text[:-12], name] for name, text, label in TICKETS]), tmp_path)
    assert list(errors[0]) == ["row", "label", "text", "column_3", "predicted_label", "predicted_score"]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_file_that_changed_during_the_run_gives_no_other_rows_cells(is_deleted, tmp_path):
    rows = [[name, f"{name} says {text}", label] for name, text, label in TICKETS]
    path = save(tmp_path / "a.xlsx", [HEADER, *rows])
    errors = errors_of(path, tmp_path, path.unlink if is_deleted else lambda: save(path, [HEADER, *rows[::-1]]))
    assert [list(row.values())[:3] for row in errors] == [[str(n), *row[1:]] for n, row in enumerate(rows, 2)]


def test_a_run_finds_its_rows_also_in_a_renamed_file_that_the_cache_knows(tmp_path):
    shutil.copy(save(tmp_path / "a.csv", [HEADER, *TICKETS]), tmp_path / "b.csv")
    for name in "ab":
        options = {"output_dir": tmp_path / name, "config_overrides": SMALL, "max_steps": 1, "ngrams": False}
        tercet.train("classify", train_file=tmp_path / f"{name}.csv", **options)
        errors = read_csv(tmp_path / name / "errors.csv")
        assert errors and all(TICKETS[int(row["row"]) - 2] == [row[name] for name in HEADER] for row in errors)


def level(share):
    return {"review": [{"target_accuracy": 0.9, "share": 1.0}, {"target_accuracy": 0.95, "share": share}]}


@pytest.mark.parametrize(
    ("f1", "more", "words", "is_good"),
    [
        (0.9, {}, "The model beats NB-SVM (f1 0.900 against 0.800).", True),
        (0.9, {"interval": {"f1": [0.79, 0.95]}}, "no more than chance", True),
        (0.8, {}, "is level with it", True),
        (0.797, {}, "NB-SVM (f1 0.797 against 0.800), but is level", True),
        (0.79, {}, "does not beat NB-SVM", False),
        (0.8, {"baselines": {"majority": {"f1": 0.8}}}, "does not beat the most common label", False),
        (0.9, level(0.72), "For an accuracy of 95%, 72% of the rows need no review.", True),
        (0.9, level(0), "too few labelled rows", True),
        (0.9, level(0), "needs review. For an accuracy of 90%, 100% of the rows need no review.", True),
        (0.9, {"teacher": {"f1": 0.91}}, "Its teacher has f1 0.910.", True),
        (0.9, {"fast": {"share": 0.8, "accuracy": 0.9, "full_accuracy": 0.902}}, "0.900 against 0.902", True),
    ],
)
def test_the_verdict(f1, more, words, is_good):
    metrics = {"f1": f1, "steps": 0, "epochs": 0, "baselines": {"tfidf": {"f1": 0.7}, "nbsvm": {"f1": 0.8}}} | more
    verdict, beats = verdict_of(metrics, "f1", is_pretrained=True, keeps_start=False)
    assert words in verdict.english and beats == is_good
    assert f"{f1:.3f}" in verdict.chinese and "模型" in verdict.chinese


def test_equal_scores_pass_a_threshold_together():
    curve = accuracy_by_share(np.array([0.9, 0.6, 0.9, 0.6, 0.3]), np.array([True, True, True, False, False]))
    assert curve == [(0.4, 1.0, 0.9), (0.8, 0.75, 0.6), (1.0, 0.6, 0.3)]


def test_5000_labels_need_no_table_of_labels_by_labels():
    judgements = [Judgement("", {0: f"l{n}"}, {0: f"l{n - n % 2}"}, 1.0) for n in range(5000)]
    break_down(judgements[:2], "macro")  # loads the libraries
    tracemalloc.start()
    found = break_down(judgements, "macro")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found["per_label"]) == 5000 and peak < 5000**2 / 2
