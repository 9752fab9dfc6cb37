"""`--model_name_or_path auto` on real labelled data, in a few minutes, each run beside its baseline.

Training sees no development or test file. It holds out its own validation examples, and the published file is scored
afterwards, by the model and by the baseline.
"""

import gzip
import json
from functools import partial
from pathlib import Path

import yaml
from harness import SEEDS, Figures, Places, evaluate, main, on_one_core_each, over_seeds, train
from labelled_corpora import first_of_each, read_corpus, write_rows

from tercet.architectures.loading import load
from tercet.data.corpus.run_sources import resolve_sources
from tercet.options.groups import DataOptions
from tercet.tasks.registry import task_of_model

CHOICES = ("model_name_or_path", "method", "keep_layers", "frozen_layers", "crop_length")


def baselines(places: Places, training: Path, test: Path) -> Figures:
    """The baselines of a run's verdict, fitted to all the training data and scored on the test file."""
    model, tokenizer = load(str(places.model))
    spec = task_of_model(model)
    assert spec
    sources = resolve_sources(DataOptions(train_file=str(training), validation_file=str(test)))
    task = spec.load().from_data(spec.options(), sources, model.config)
    scan = task.scan(sources, streaming=False)
    evaluator = task.evaluator(task.bind(tokenizer, model.config, model.config.input_length))
    return {name: evaluator.score(scan.validation, own) for name, own in evaluator.baselines(scan).items()}


def run(task: str, places: Places, training: Path, test: Path, minutes: float, **options: object) -> Figures:
    options = {
        "model_name_or_path": "auto",
        "train_file": training,
        "max_minutes": minutes,
        "precision": "fp32",
    } | options
    trained = train(task, places, **options)
    scored = evaluate(places, test)
    chosen = yaml.safe_load((places.model / "run.yaml").read_bytes())
    return {
        "minutes": minutes,
        "chosen": {name: chosen[name] for name in CHOICES},
        "wall_seconds": trained["wall_seconds"],
        "in_time": trained["wall_seconds"] <= 60 * minutes + max(15, 6 * minutes),
        "reported": {name: trained.get(name) for name in ("accuracy", "f1", "spearman", "interval", "epochs")},
        "reported_start": trained.get("baselines", {}).get("start"),
        "baselines": scored.get("baselines") or baselines(places, training, test),
        **{name: scored[name] for name in ("examples", "accuracy", "f1", "spearman") if name in scored},
    }


def judged(figures: Figures, metric: str, target: float) -> Figures:
    beats_baselines = all(figures[metric] >= scores[metric] for scores in figures["baselines"].values())
    return figures | {"met": figures["in_time"] and beats_baselines and figures[metric] >= target}


def rare_complaints(places: Places) -> Figures:
    """600 reviews, an eighth of them bad. The test reviews have the same share."""
    rows, test_rows = read_corpus(places.data, "chnsenticorp")
    training = write_rows(places.model.with_suffix(".csv"), first_of_each(rows, {"0": 75, "1": 525}))
    test = write_rows(places.model.with_suffix(".test.csv"), first_of_each(test_rows, {"0": 58, "1": 406}))
    figures = judged(run("classify", places, training, test, 2), "f1", 0.8)
    return figures | {"met": figures["met"] and abs(figures["reported"]["f1"] - figures["f1"]) <= 0.07}


def xquad(places: Places) -> Figures:
    """Trains on four fifths of the articles, all seeds at once. The others score these models and their start."""
    articles = json.loads(gzip.decompress((places.data / "xquad/en.json.gz").read_bytes()))["data"]
    training, test = places.model.with_suffix(".json"), places.model.with_suffix(".test.json")
    training.write_text(json.dumps({"data": [one for number, one in enumerate(articles) if number % 5 != 4]}))
    test.write_text(json.dumps({"data": articles[4::5]}))

    def with_seed(seed: int) -> Figures:
        return run("qa", Places(places.data, places.model.with_name(f"xquad-{seed}")), training, test, 5, seed=seed)

    figures = over_seeds(on_one_core_each([partial(with_seed, seed) for seed in SEEDS], at_once=len(SEEDS)))
    start = evaluate(Places(places.data, figures["seeds"][0]["chosen"]["model_name_or_path"]), test)["f1"]
    return figures | {"start_f1": start, "met": figures["f1"]["least"] >= max(0.8, round(start, 3))}


def uner_zh(places: Places) -> Figures:
    data = places.data / "uner_zh"
    return judged(run("tag", places, data / "train.iob2.gz", data / "dev.iob2.gz", 3), "f1", 0.83)


def cmrc2018(places: Places) -> Figures:
    """Trains on the trial set, and scores every tenth article of the development set."""
    articles = json.loads(gzip.decompress((places.data / "cmrc2018/dev.json.gz").read_bytes()))["data"]
    (test := places.model.with_suffix(".json")).write_text(json.dumps({"data": articles[::10]}))
    return judged(run("qa", places, places.data / "cmrc2018/trial.json.gz", test, 5), "f1", 0.6)


def stsb_zh(places: Places, model: str = "google-bert/bert-base-chinese") -> Figures:
    data = places.data / "stsb"
    figures = run("embed", places, data / "zh-train.csv.gz", data / "zh-dev.csv.gz", 5, model_name_or_path=model)
    return judged(figures, "spearman", 0.81)


def stsb_zh_auto(places: Places) -> Figures:
    """`auto` starts from an encoder that was already trained on paraphrases."""
    return stsb_zh(places, "auto")


if __name__ == "__main__":
    runs = (rare_complaints, uner_zh, xquad, cmrc2018, stsb_zh, stsb_zh_auto)
    main(__doc__, {one.__name__: one for one in runs})
