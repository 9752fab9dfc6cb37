"""Trains SetFit, model2vec or fastText on a table, and prints its accuracy on another. `classifiers.py` starts this.

It needs an environment of its own, since SetFit needs an older transformers: see docs/figures.md.
The clock starts once the libraries are imported and the pretrained model is loaded.
"""

import csv
import json
import random
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

Predict = Callable[[list[str]], Sequence[str]]


@dataclass
class Job:
    texts: list[str]
    labels: list[str]
    encoder: str
    seconds: float
    seed: int
    folder: Path


def setfit(job: Job) -> tuple[Predict, float]:
    """Take as many contrastive steps as leave time for the head. A first run of a few steps times them, uncounted."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def trainer_for(steps: int) -> Trainer:
        settings = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False, "num_iterations": 2}
        arguments = TrainingArguments(str(job.folder / "setfit"), max_steps=steps, seed=job.seed, **settings)
        rows = Dataset.from_dict({"text": job.texts, "label": job.labels})
        return Trainer(SetFitModel.from_pretrained(job.encoder), arguments, train_dataset=rows)

    probe = trainer_for(4)
    started = time.monotonic()
    probe.train_embeddings(job.texts, job.labels)
    step_seconds = (time.monotonic() - started) / 4
    started = time.monotonic()
    probe.model.encode(job.texts[::8])
    head_seconds = 8 * (time.monotonic() - started)
    trainer = trainer_for(max(1, int((job.seconds - head_seconds) / step_seconds)))
    started = time.monotonic()
    trainer.train()
    return trainer.model.predict, time.monotonic() - started


def model2vec(job: Job) -> tuple[Predict, float]:
    """Train the static vectors and a head, with early stopping. Distilling the vectors is done once, uncounted."""
    from filelock import FileLock
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    folder = job.folder.with_name(f"static-{job.encoder.rpartition('/')[2]}")
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            distill(job.encoder).save_pretrained(folder)
    model = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(folder))
    started = time.monotonic()
    model.fit(job.texts, job.labels, random_seed=job.seed)
    return model.predict, time.monotonic() - started


def fasttext(job: Job) -> tuple[Predict, float]:
    """Try settings on a tenth of the rows while there is time, and train the best on all rows."""
    from fasttext import train_supervised

    def words(text: str) -> str:  # each Chinese character is a word
        return " ".join(re.findall(r"[a-z0-9']+|\S", text.lower()))

    started = time.monotonic()
    lines = [f"__label__{label} {words(text)}\n" for text, label in zip(job.texts, job.labels, strict=True)]
    random.Random(job.seed).shuffle(lines)
    paths = [str(job.folder / f"fasttext.{name}.txt") for name in ("held_out", "rest", "all")]
    for path, own in zip(paths, (lines[: len(lines) // 10], lines[len(lines) // 10 :], lines), strict=True):
        Path(path).write_text("".join(own), "utf-8")
    trials = []
    for epochs, order, longest in product((25, 100, 5), (2, 1), (0, 5)):
        if time.monotonic() - started < 0.8 * job.seconds:
            settings = {"epoch": epochs, "wordNgrams": order, "minn": min(2, longest), "maxn": longest, "lr": 0.5}
            # With fewer than ten threads, fastText leaves a part of its vectors uninitialized, and may end in NaN.
            settings |= {"bucket": 200_000, "thread": 10, "verbose": 0, "seed": job.seed}
            trials.append((train_supervised(paths[1], **settings).test(paths[0])[1], settings))
    model = train_supervised(paths[2], **max(trials, key=lambda trial: trial[0])[1])

    def predict(texts: list[str]) -> list[str]:
        return [own[0].removeprefix("__label__") for own in model.predict(list(map(words, texts)))[0]]

    return predict, time.monotonic() - started


def read(path: str) -> tuple[list[str], list[str]]:
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


if __name__ == "__main__":
    tool, training, test, encoder, seconds, seed = sys.argv[1:]
    job = Job(*read(training), encoder, float(seconds), int(seed), Path(training).with_suffix(""))
    job.folder.mkdir(exist_ok=True)
    predict, taken = {"setfit": setfit, "model2vec": model2vec, "fasttext": fasttext}[tool](job)
    texts, labels = read(test)
    right = sum(str(guess) == label for guess, label in zip(predict(texts), labels, strict=True))
    print("\n" + json.dumps({"accuracy": right / len(labels), "seconds": round(taken, 1)}))
