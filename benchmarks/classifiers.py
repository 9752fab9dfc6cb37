"""Classifiers that `--model_name_or_path auto` trains, beside n-gram models and other quick tools, with three seeds.

Training sees no test row. It runs in fp32, also where the machine has bf16.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml
from harness import SEEDS, Figures, Places, main, on_one_core_each, over_seeds, tercet, train
from labelled_corpora import Rows, first_of_each, json_lines, ngram_accuracies, read_corpus, sample, write_rows

from tercet import predict

CHOICES = ("model_name_or_path", "method", "keep_layers", "frozen_layers", "crop_length")
Sizes = dict[str, tuple[int | None, ...]]  # the rows of each corpus. None is all rows.
SIZES: Sizes = {
    "banking77": (None, 200, 2000),
    "sst2": (200, 2000, None),
    "chnsenticorp": (200,),
    "waimai": (200,),
    "fewclue_tnews": (200, None),
    "fewclue_eprstmt": (None,),
}
# N-grams are strongest on thousands of Chinese reviews. All rows of chnsenticorp are the run `two_minutes`.
REVIEW_SIZES: Sizes = {"chnsenticorp": (2000,), "waimai": (2000, None)}
ENCODERS = {  # that SetFit and model2vec start from
    "banking77": "sentence-transformers/all-MiniLM-L12-v2",
    "sst2": "intfloat/e5-small-v2",
    "fewclue_tnews": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def named(places: Places, *names: object) -> Places:
    return Places(places.data, places.model.with_name("-".join(map(str, names))))


def trained(places: Places, training: Rows, minutes: float, seed: int, **options: object) -> Figures:
    path = write_rows(places.model.with_suffix(".csv"), training)
    options = options or {"model_name_or_path": "auto"}
    metrics = train("classify", places, train_file=path, max_minutes=minutes, seed=seed, precision="fp32", **options)
    chosen = yaml.safe_load((places.model / "run.yaml").read_bytes())
    return {
        "chosen": {name: chosen[name] for name in CHOICES},
        "reported": metrics["accuracy"],
        **{name: metrics[name] for name in ("wall_seconds", "epochs", "uses_ngrams")},
    }


def predicted(places: Places, test: Rows) -> list[dict[str, Any]]:
    path = write_rows(places.model.with_suffix(".test.csv"), test)
    return list(map(json.loads, tercet("predict", places.model, "--input", path).splitlines()))


def scores(results: Sequence[dict[str, Any]], test: Rows) -> Figures:
    """Return the accuracy, the share of the rows that need no review, and the accuracy of those."""
    are_right = [result["label"] == label for result, (_, label) in zip(results, test, strict=True)]
    passing = [is_right for result, is_right in zip(results, are_right, strict=True) if not result["needs_review"]]
    return {
        "accuracy": fmean(are_right),
        "passing": len(passing) / len(test),
        "passing_accuracy": fmean(passing) if passing else None,
    }


def timed(model: Path, texts: list[str], **options: Any) -> tuple[list[dict[str, Any]], float]:
    """Return the results and the texts a second. Loading the model counts, and starting Python does not."""
    started = time.monotonic()
    results = predict(model, texts, **options) or []
    return results, len(texts) / (time.monotonic() - started)


def reviews(minutes: int, target: float, places: Places) -> Figures:
    """All of chnsenticorp. The same models then predict with and without `fast`, in turns."""
    training, test = read_corpus(places.data, "chnsenticorp")
    texts = [text for text, _ in test]
    runs = []
    for seed in SEEDS:
        own = named(places, "reviews", minutes, seed)
        figures = trained(own, training, minutes, seed)
        timed(own.model, texts[:1])
        (full, speed), (fast, fast_speed) = (timed(own.model, texts, fast=fast) for fast in (False, True))
        figures |= scores(full, test) | {"texts_a_second": speed, "fast_speed_up": fast_speed / speed}
        runs.append(figures | {f"fast_{name}": value for name, value in scores(fast, test).items()})
    figures = over_seeds(runs)
    met = figures["accuracy"]["median"] >= target
    return {"minutes": minutes, "baselines": ngram_accuracies(training, test), **figures, "met": met}


def sizes(wanted: Sizes, places: Places) -> Figures:
    """Each corpus at 200 rows, 2,000 and all, in a minute on one core. The seed also draws the rows."""
    corpora = {name: read_corpus(places.data, name) for name in wanted}

    def run(name: str, size: int | None, seed: int) -> Figures:
        training, test = corpora[name]
        own, training = named(places, name, size, seed), sample(training, size, seed)
        figures = trained(own, training, 1, seed) | scores(predicted(own, test), test)
        baseline = max(ngram_accuracies(training, test).values())
        return figures | {
            "corpus": name,
            "rows": len(training),
            "baseline": baseline,
            "lead": figures["accuracy"] - baseline,
        }

    cells = [(name, size) for name, own in wanted.items() for size in own]
    runs = iter(on_one_core_each([partial(run, *cell, seed) for cell, seed in product(cells, SEEDS)]))
    table = [{"corpus": name, **over_seeds([next(runs) for _ in SEEDS])} for name, _ in cells]
    return {"cells": table, "met": all(cell["lead"]["least"] >= -0.005 for cell in table)}


def tools(places: Places) -> Figures:
    """A minute on one core for each tool. For tercet on all rows of a corpus, that is a cell of the run `sizes`."""
    corpora = {name: read_corpus(places.data, name) for name in ENCODERS}

    def run(name: str, tool: str, seed: int) -> Figures:
        training, test = corpora[name]
        own = named(places, name, tool, seed)
        rows = first_of_each(training, 10, seed) if name == "banking77" else sample(training, None, seed)
        if tool == "tercet":
            figures = trained(own, rows, 1, seed) | scores(predicted(own, test), test)
            return figures | {"baseline": max(ngram_accuracies(rows, test).values())}
        files = write_rows(own.model.with_suffix(".csv"), rows), write_rows(own.model.with_suffix(".test.csv"), test)
        script = Path(__file__).with_name("quick_tools.py")
        command = [os.environ["TERCET_PEER_PYTHON"], script, tool, *files, ENCODERS[name], 60, seed]
        printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
        return json.loads(printed.splitlines()[-1])

    cells = [("banking77", "tercet"), *product(ENCODERS, ("setfit", "model2vec")), *product(ENCODERS, ["fasttext"])]
    runs = iter(on_one_core_each([partial(run, *cell, seed) for cell, seed in product(cells, SEEDS)]))
    table: dict[str, Figures] = {name: {} for name in ENCODERS}
    for name, tool in cells:
        table[name][tool] = over_seeds([next(runs) for _ in SEEDS])
    return table


def unfamiliar(places: Places) -> Figures:
    """banking77 for a minute on one core, with a fifth of the labels left out of training."""
    training, test = read_corpus(places.data, "banking77")

    def run(seed: int) -> Figures:
        own = named(places, "unfamiliar", seed)
        left_out = sorted({label for _, label in training})[seed % 5 :: 5]
        figures = trained(own, [row for row in training if row[1] not in left_out], 1, seed)
        flags = [(label in left_out, one) for one, (_, label) in zip(predicted(own, test), test, strict=True)]
        return figures | {
            "familiar_flagged": fmean(one["unfamiliar"] for is_new, one in flags if not is_new),
            "others_flagged": fmean(one["unfamiliar"] for is_new, one in flags if is_new),
            "others_reviewed": fmean(one["needs_review"] for is_new, one in flags if is_new),
        }

    figures = over_seeds(on_one_core_each([partial(run, seed) for seed in SEEDS]))
    return figures | {"met": figures["familiar_flagged"]["most"] <= 0.05}


def student(places: Places) -> Figures:
    """An n-gram student of each model of the run `two_minutes`, which must have been made before.

    The texts without labels are shop reviews from fewclue_eprstmt.
    """
    training, test = read_corpus(places.data, "chnsenticorp")
    records = json_lines(places.data / "fewclue_eprstmt/unlabeled.json.gz")
    unlabelled = write_rows(places.model.with_name("unlabelled.csv"), ([one["sentence"]] for one in records), ["text"])
    texts = [text for text, _ in test]
    many = [text for text, _ in training]
    runs = []
    for seed in SEEDS:
        own, teacher = named(places, "student", seed), named(places, "reviews", 2, seed).model
        figures = trained(own, training, 1, seed, teacher=teacher, keep_layers=0, unlabelled_file=unlabelled)
        figures["accuracy"] = scores(timed(own.model, texts)[0], test)["accuracy"]
        runs.append(figures | {"texts_a_second": timed(own.model, many)[1]})
    figures = over_seeds(runs)
    return figures | {"met": figures["texts_a_second"]["median"] >= 3000}


if __name__ == "__main__":
    all_runs: dict[str, Callable[[Places], Figures]] = {
        "two_minutes": partial(reviews, 2, 0.92),
        "five_minutes": partial(reviews, 5, 0.93),
        "sizes": partial(sizes, SIZES),
        "review_sizes": partial(sizes, REVIEW_SIZES),
        **{run.__name__: run for run in (tools, unfamiliar, student)},
    }
    main(__doc__, all_runs)
