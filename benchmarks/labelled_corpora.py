"""The labelled corpora as rows for training and for testing, and the n-gram models that a classifier must match."""

import csv
import gzip
import json
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tercet.data.sources.source import Source
from tercet.tasks.classification.reader import read_labelled

Rows = list[tuple[str, str]]  # each a text and its label

_FILES = {
    "banking77": ("train.csv.gz", "test.csv.gz"),
    "sst2": ("train.txt.gz", "dev.txt.gz"),
    "chnsenticorp": ("train.tsv.gz", "dev.tsv.gz"),
    "fewclue_tnews": ("train_few_all.json.gz", "test_public.json.gz"),
    "fewclue_eprstmt": ("train_few_all.json.gz", "test_public.json.gz"),
}


def read_corpus(data: Path, name: str) -> tuple[Rows, Rows]:
    """Return the training rows, and the test rows that are not among them. waimai has no split, so 1,000 are drawn."""
    if name == "waimai":
        rows = sample(_rows(data / "waimai/waimai_10k.csv.gz"), None, seed=0)
        training, test = rows[1000:], rows[:1000]
    else:
        training, test = (_rows(data / name / file) for file in _FILES[name])
    seen = {text for text, _ in training}
    return training, [row for row in test if row[0] not in seen]


def _rows(path: Path) -> Rows:
    if path.name.endswith(".json.gz"):
        return [(record["sentence"], str(record["label"])) for record in json_lines(path)]
    return [(record.texts[0], str(record.label)) for record in read_labelled(Source(str(path)))]


def json_lines(path: Path) -> list[dict[str, str]]:
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def sample(rows: Rows, count: int | None, seed: int) -> Rows:
    return random.Random(seed).sample(rows, count or len(rows))


def first_of_each(rows: Rows, wanted: dict[str, int] | int, seed: int = 0) -> Rows:
    """Draw a given number of different texts for each label."""
    taken: Counter[str] = Counter()
    drawn = []
    for text, label in sample(list(dict(rows).items()), None, seed):
        taken[label] += 1
        if taken[label] <= (wanted if isinstance(wanted, int) else wanted[label]):
            drawn.append((text, label))
    return drawn


def write_rows(path: Path, rows: Iterable[Sequence[str]], header: Sequence[str] = ("text", "label")) -> Path:
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def ngram_accuracies(training: Rows, test: Rows) -> dict[str, float]:
    """Score two SVMs on character 1- to 3-grams. They are scikit-learn's, and share no code with the classifier."""
    texts, labels = map(np.array, zip(*training, strict=True))
    new_texts, new_labels = map(np.array, zip(*test, strict=True))
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
    machine = LinearSVC(random_state=0).fit(tfidf.fit_transform(texts), labels)
    guesses = {"tfidf": machine.predict(tfidf.transform(new_texts))}

    counter = CountVectorizer(analyzer="char", ngram_range=(1, 3), binary=True)
    seen, unseen = counter.fit_transform(texts), counter.transform(new_texts)
    classes = np.unique(labels)
    margins = []
    for label in classes:  # each against the rest, with naive-Bayes ratios as weights (Wang and Manning 2012)
        inside, outside = (1 + seen[rows].sum(0).A1 for rows in (labels == label, labels != label))
        ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
        machine = LinearSVC(dual=True, tol=0.01, random_state=0).fit(normalize(seen.multiply(ratios)), labels == label)
        margins.append(machine.decision_function(normalize(unseen.multiply(ratios))))
    guesses["nbsvm"] = classes[np.argmax(margins, 0)]
    return {name: float((own == new_labels).mean()) for name, own in guesses.items()}
