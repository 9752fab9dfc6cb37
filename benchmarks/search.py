"""Measures `tercet search`: how often its first match is right, and how much time the cache saves.

python benchmarks/search.py ranking second_search
"""

import csv
import gzip
import json
import os
import random
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import harness
from harness import Figures, Places

import tercet
from tercet.inference import search_index

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUERIES = 400

Labelled = list[tuple[str, object]]  # a query matches the texts that have its label


@dataclass
class Case:
    model: str
    corpus: Labelled
    queries: Labelled


def cases(data: Path, held_out: bool) -> dict[str, Case]:
    """The weight of BM25 was chosen on the cases that are not `held_out`. The two share no query."""
    articles = _articles(data / "xquad/en.json.gz")
    chinese = _articles(data / f"cmrc2018/{'dev' if held_out else 'trial'}.json.gz")
    split = "dev" if held_out else "train"
    known = _rows(data / "banking77/train.csv.gz")[1:]
    asked = _rows(data / "banking77/test.csv.gz")[1:] if held_out else known[1::25]
    return {
        "xquad": _passages(ENGLISH, articles[int(held_out) :: 2]),
        "cmrc2018": _passages(MULTILINGUAL, chinese[:100]),
        "stsb_en": _paraphrases(ENGLISH, _rows(data / f"stsb/en-{split}.csv.gz")),
        "stsb_zh": _paraphrases(MULTILINGUAL, _rows(data / f"stsb/zh-{split}.csv.gz")),
        "banking77": Case(ENGLISH, [(text, label) for text, label in known[::25]], _sample(asked)),
    }


def _articles(path: Path) -> list[dict]:
    return json.loads(gzip.decompress(path.read_bytes()))["data"]


def _rows(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def _sample(rows: list) -> list:
    return random.Random(0).sample(rows, min(QUERIES, len(rows)))


def _passages(model: str, articles: list[dict]) -> Case:
    """Each question should find the passage that it was asked about."""
    passages = [passage for article in articles for passage in article["paragraphs"]]
    questions = [(one["question"], row) for row, passage in enumerate(passages) for one in passage["qas"]]
    return Case(model, [(passage["context"], row) for row, passage in enumerate(passages)], _sample(questions))


def _paraphrases(model: str, pairs: list[list[str]]) -> Case:
    """The first sentence of a pair with a score of 4 or more should find the second, among those of other pairs."""
    alike = _sample([(first, second) for first, second, score in pairs if float(score) >= 4 and first != second])
    others = _sample([second for _, second, score in pairs if float(score) < 4])
    texts = dict.fromkeys([*(second for _, second in alike), *others])
    queries = {first for first, _ in alike}
    corpus = [(text, text) for text in texts if text not in queries]
    return Case(model, corpus, [(first, second) for first, second in alike if second not in queries])


def ranking(places: Places) -> Figures:
    """The share of held-out queries whose first match is right, by vectors alone, by BM25 alone, and as shipped."""
    figures = {}
    for name, case in cases(places.data, held_out=True).items():
        corpus, queries = ([text for text, _ in rows] for rows in (case.corpus, case.queries))
        with patch.object(search_index, "BM25_WEIGHT", 0):
            by_vectors = tercet.search(case.model, queries, corpus=corpus, top_k=1)
        words = search_index.WordIndex(corpus)
        found = {
            "vectors": [match["index"] for match in by_vectors],
            "bm25": [words.scores(query).argmax() for query in queries],
            "fused": [match["index"] for match in tercet.search(case.model, queries, corpus=corpus, top_k=1)],
        }
        figures[name] = {"model": case.model, "texts": len(corpus), "queries": len(queries)}
        for method, rows in found.items():
            right = sum(case.corpus[row][1] == label for row, (_, label) in zip(rows, case.queries, strict=True))
            figures[name][method] = round(right / len(queries), 3)
    means = {method: round(statistics.mean(one[method] for one in figures.values()), 3) for method in found}
    return {"cases": figures, "mean": means, "met": means["fused"] > max(means["vectors"], means["bm25"])}


def second_search(places: Places) -> Figures:
    """The seconds of the whole command on 5,000 rows, with an empty cache and then for another query."""
    path = places.model.with_suffix(".csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(_rows(places.data / "banking77/train.csv.gz")[:10_001:2])
    seconds = []
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, TERCET_CACHE=cache):
        for query in ("My card has not arrived.", "What does a transfer cost?"):
            started = time.monotonic()
            harness.tercet("search", ENGLISH, query, "--corpus", path)
            seconds.append(round(time.monotonic() - started, 1))
    first, second = seconds
    return {"model": ENGLISH, "rows": 5000, "first": first, "second": second, "met": second < first / 2}


if __name__ == "__main__":
    harness.main(__doc__, {"ranking": ranking, "second_search": second_search})
