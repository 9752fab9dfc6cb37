"""Describes docs/guides/search.md to the test of the guides."""

import csv
import json

import pytest
from guide_runner import FULL, Download, Guide

import tercet

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ORIGIN = "https://raw.githubusercontent.com/PhilipMay/stsb-multi-mt/30de0dec4ee199b7f42351d3f1a0b19592955385/data"
FILES = ("train.csv", "dev.csv")
COLUMNS = ("sentence1", "sentence2", "score")


def check(run):
    sentences = (run.folder / "sentences.txt").read_text("utf-8").splitlines()
    found = [json.loads(line) for line in run.output_of("--top_k 2").splitlines() if line.startswith("{")]
    assert len(found) == 4 and all(sentences[one["index"]] == one["text"] for one in found)
    answered = csv.DictReader((run.folder / "answered.csv").read_text("utf-8-sig").splitlines())
    assert [(row["ticket"], row["match_id"]) for row in answered] == [("7", "F2"), ("8", "F1")]
    metrics = json.loads((run.folder / "embedder/metrics.json").read_text("utf-8"))
    start, tfidf = (metrics["baselines"][name]["spearman"] for name in ("start", "tfidf"))
    train, dev = (list(csv.reader((run.folder / name).read_text("utf-8").splitlines())) for name in FILES)
    seen = {(first, second) for first, second, _ in train}
    unseen = [dict(zip(COLUMNS, row, strict=True)) for row in dev if (row[0], row[1]) not in seen]
    evaluated = tercet.evaluate(MODEL, unseen)
    assert metrics["baselines"]["tfidf"] == evaluated["baselines"]["tfidf"]
    assert start == pytest.approx(evaluated["spearman"], abs=0.005)
    if FULL:
        assert found[0]["text"] == "一个厨师正在准备一些食物。"
        assert metrics["spearman"] > start > tfidf


GUIDE = Guide(
    check,
    downloads={
        f"{ORIGIN}/stsb-zh-train.csv": Download("stsb/zh-train.csv.gz", short_lines=100),
        f"{ORIGIN}/stsb-zh-dev.csv": Download("stsb/zh-dev.csv.gz", short_lines=40),
    },
    shorter={"--max_steps 100": "--max_steps 2"},
    learnt=('(?<="text": ")[^"]*', "(?<=^The model )beats.*"),
)
