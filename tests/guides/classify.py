"""Describes docs/guides/classify.md to the test of the guides."""

import csv
import json

from guide_runner import FULL, Download, Guide

ORIGIN = "https://raw.githubusercontent.com/duanruixue/chnsenticorp/348c5c68b8648a10af56aae0ea44e798fd4dafa4"


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def check(run):
    metrics = json.loads((run.folder / "mood/metrics.json").read_text("utf-8"))
    assert metrics["cross_validated"] and metrics["train_examples"] == (400 if FULL else 20)
    assert len(read_rows(run.folder / "mood/errors.csv")[1:]) == round(
        (1 - metrics["accuracy"]) * metrics["train_examples"]
    )
    judged = read_rows(run.folder / "judged.csv")
    assert [row[:2] for row in judged] == read_rows(run.folder / "new.csv")
    assert {row[2] for row in judged[1:]} <= {"好评", "差评"}
    if FULL:
        assert metrics["interval"]["f1"][0] > metrics["baselines"]["tfidf"]["f1"]
        assert [row[2] for row in judged[1:]] == ["好评", "差评", "好评"]


GUIDE = Guide(
    check,
    downloads={f"{ORIGIN}/train.tsv": Download("chnsenticorp/train.tsv.gz", short_lines=21)},
    learnt=(r"(?<=[,'])[好差]评", "beats TF-IDF.*", "(?<=,)(true|false)"),
)
