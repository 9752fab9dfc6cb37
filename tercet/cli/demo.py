"""Train a small model to read dates in Chinese, and watch it learn."""

import shlex
from argparse import ArgumentParser
from itertools import count
from pathlib import Path

from ..tasks.translation.dates import SHOWN_DAY, date_corpus, in_chinese
from ..tasks.translation.reader import Pair
from ..training.options import TrainingOptions
from ..training.output import write_metrics
from ..utils.files import check_output
from ..utils.logging import logger
from .parser import add_training_options

SPLITS = {"train": 6000, "validation": 100, "test": 1000}
SHOWN = f"{SHOWN_DAY.year}-{SHOWN_DAY.month}-{SHOWN_DAY.day}"
INSPECTED = ("2026-12-6", "26-6-12", "1999/03/21", "87.1.30")  # 12 is a month, and in the same place a day
SETTINGS = {
    "tokenizer_type": "char",
    "config_overrides": "hidden_size=64,encoder_layers=2,decoder_layers=2,dropout=0",
    "max_seq_length": 32,
    "batch_tokens": 512,
    "max_steps": 700,
    "eval_steps": 20,
    "logging_steps": 2,
    "label_smoothing_factor": 0,  # a date has one reading
    "cache": False,
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output_dir", help="the folder for the model (default: a new one under runs/)")
    add_training_options(parser, ["overwrite_output_dir", "seed"])


def run(output_dir: str | None, **flags: str | None) -> None:
    from tqdm import tqdm
    from transformers import PreTrainedModel

    from ..inspection.report import inspect
    from ..training.run import train_task
    from ..training.scoring import score_model
    from ..training.tasks.task import Task, shortened
    from ..training.tasks.translation import Translation

    names = (f"runs/demo-{number}".removesuffix("-1") for number in count(1))
    folder = output_dir or next(name for name in names if not Path(name).exists())
    files = {split: Path(folder, "data", f"{split}.tsv") for split in SPLITS}
    paths = {"output_dir": folder, "train_file": files["train"], "validation_file": files["validation"]}
    options = TrainingOptions.gather(SETTINGS | paths | flags)
    check_output(folder, options.overwrite_output_dir)
    options.overwrite_output_dir = True  # the data is about to be put there
    files["train"].parent.mkdir(parents=True, exist_ok=True)
    corpus = date_corpus(tuple(SPLITS.values()), options.seed)
    corpus[1][0] = Pair(SHOWN, in_chinese(SHOWN_DAY))  # the replay follows the first validation example
    for path, pairs in zip(files.values(), corpus, strict=True):
        path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")

    readings: list[str] = []

    def show(step: int, task: Task, model: PreTrainedModel) -> None:
        assert isinstance(task, Translation)
        readings.append(task.write(model, [SHOWN], num_beams=1)[0])
        if readings[-2:-1] != readings[-1:] or step == options.max_steps:
            tqdm.write(f"step {step:4}   {SHOWN} → {shortened(readings[-1], 30)}")

    metrics = train_task("seq2seq", options, watcher=show)
    exact = score_model(folder, str(files["test"]))["exact_match"]
    write_metrics(folder, metrics | {"test_exact_match": exact})
    print(f"Exact match on {SPLITS['test']:,} dates that it never saw in any spelling: {exact:.1%}")
    logger.info(f"Try it:  echo 1999/12/31 | tercet translate {shlex.quote(folder)}")
    inspect(folder, INSPECTED, token="12").save(report := Path(folder, "report.html"))
    print(f"See how it learnt, in a browser: {report}")
