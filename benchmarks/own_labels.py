"""`--model_name_or_path auto` on real labelled data, in a few minutes, each run beside its baseline.

Training sees no development or test file. It holds out its own validation examples, and the published file is scored
afterwards, by the model and by the baseline.
"""

import gzip
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import yaml
from harness import Figures, Places, evaluate, main, tercet, train

from tercet.architectures.loading import load
from tercet.data.corpus.interfaces import encode_validation
from tercet.data.corpus.run_sources import resolve_sources
from tercet.data.sources.source import Source
from tercet.options.groups import DataOptions
from tercet.tasks.batches import validation_batches
from tercet.tasks.classification.reader import Labelled, read_labelled
from tercet.tasks.registry import task_of_model

CHOICES = ("model_name_or_path", "method", "keep_layers", "frozen_layers", "crop_length")


def labelled(path: Path) -> list[Labelled]:
    return list(read_labelled(Source(str(path))))


def write_rows(places: Places, name: str, records: Sequence[Labelled]) -> Path:
    path = places.model.with_suffix(f".{name}.jsonl")
    path.write_text("".join(json.dumps({"text": one.texts[0], "label": one.label}) + "\n" for one in records))
    return path


def first_of_each(records: list[Labelled], wanted: Callable[[str], int]) -> list[Labelled]:
    """A seeded sample with a given number of different texts for each label."""
    different = list({record.texts: record for record in records}.values())
    taken: Counter[Any] = Counter()
    sample = []
    for record in random.Random(0).sample(different, len(different)):
        taken[record.label] += 1
        if taken[record.label] <= wanted(str(record.label)):
            sample.append(record)
    return sample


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
    options = {"model_name_or_path": "auto", "train_file": training, "max_minutes": minutes} | options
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


def unseen_reviews(places: Places) -> list[Labelled]:
    seen = {record.texts for record in labelled(places.data / "chnsenticorp/train.tsv.gz")}
    return [record for record in labelled(places.data / "chnsenticorp/dev.tsv.gz") if record.texts not in seen]


def banking77(places: Places) -> Figures:
    """Ten rows of each of 77 intents."""
    rows = first_of_each(labelled(places.data / "banking77/train.csv.gz"), lambda label: 10)
    figures = run("classify", places, write_rows(places, "train", rows), places.data / "banking77/test.csv.gz", 1)
    return judged(figures, "accuracy", 0.85)


def rare_complaints(places: Places) -> Figures:
    """600 reviews, an eighth of them bad. The test reviews have the same share."""
    rows = first_of_each(labelled(places.data / "chnsenticorp/train.tsv.gz"), {"0": 75, "1": 525}.__getitem__)
    test = first_of_each(unseen_reviews(places), {"0": 58, "1": 406}.__getitem__)
    figures = judged(
        run("classify", places, write_rows(places, "train", rows), write_rows(places, "test", test), 2), "f1", 0.8
    )
    return figures | {"met": figures["met"] and abs(figures["reported"]["f1"] - figures["f1"]) <= 0.07}


def chnsenticorp(places: Places) -> Figures:
    test = write_rows(places, "test", unseen_reviews(places))
    return judged(run("classify", places, places.data / "chnsenticorp/train.tsv.gz", test, 5), "accuracy", 0.935)


def sst2(places: Places) -> Figures:
    data = places.data / "sst2"
    return judged(run("classify", places, data / "train.txt.gz", data / "dev.txt.gz", 5), "accuracy", 0.9)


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


def student(places: Places) -> Figures:
    """Distils the model of the run `chnsenticorp`, which must have been made before, and runs it in int8."""
    teacher = places.model.with_name("chnsenticorp")
    options = {"train_file": places.data / "chnsenticorp/train.tsv.gz", "teacher": teacher, "max_minutes": 5}
    trained = train("classify", places, **options)
    exported = places.model.with_name("student-onnx")
    tercet("convert", places.model, exported, "--to", "onnx", "--quantization", "int8", "--overwrite_output_dir")
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would slow the teacher
    session = onnxruntime.InferenceSession(next(exported.glob("*.onnx")), settings)
    model, tokenizer = load(str(teacher))
    records = sorted(unseen_reviews(places), key=lambda record: len(record.texts[0]))
    spec = task_of_model(model)
    assert spec
    processor = spec.load()(spec.options()).bind(tokenizer, model.config, model.config.input_length)
    table = encode_validation(processor, records).table
    batches = [batch for _, batch in validation_batches(processor, model, table)]
    labels = np.concatenate([batch.pop("labels") for batch in batches])

    def in_onnx(batch: dict[str, torch.Tensor]) -> np.ndarray:
        batch = {"attention_mask": torch.ones_like(batch["input_ids"])} | batch
        return session.run(None, {one.name: batch[one.name].long().numpy() for one in session.get_inputs()})[0]

    # The two take turns on each batch, so that a change in the machine's speed reaches both alike.
    runners: list[Callable[[Any], Any]] = [lambda batch: model(**batch).logits, in_onnx]
    seconds = [0.0, 0.0]
    guesses: list[list[int]] = [[], []]
    for batch, (side, predict) in product(batches, enumerate(runners)):
        started = time.monotonic()
        with torch.no_grad():
            guesses[side] += np.asarray(predict(batch)).argmax(1).tolist()
        seconds[side] += time.monotonic() - started
    large, small = (
        {"texts_a_second": len(labels) / taken, "accuracy": (labels == own).mean()}
        for taken, own in zip(seconds, guesses, strict=True)
    )
    speed_up = small["texts_a_second"] / large["texts_a_second"]
    met = bool(speed_up >= 10 and small["accuracy"] >= large["accuracy"] - 0.015)
    return {
        "teacher": large,
        "student": small,
        "speed_up": speed_up,
        "wall_seconds": trained["wall_seconds"],
        "met": met,
    }


if __name__ == "__main__":
    runs = (banking77, rare_complaints, chnsenticorp, sst2, uner_zh, cmrc2018, stsb_zh, stsb_zh_auto, student)
    main(__doc__, {one.__name__: one for one in runs})
