"""Trains a small model to read dates in Chinese, on a corpus that this module generates."""

import os
import random
from collections.abc import Callable
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from ..inference.evaluate import evaluate
from ..inspection.report import inspect
from ..options.fields import parse_value
from ..storage.output_folder import check_output, claim_folder, replaced_on_trial
from ..tasks.registry import ALL_OPTIONS
from ..tasks.translation.reader import Pair
from ..training.callbacks.evaluation import ShowSamples
from ..training.loop import Step
from ..training.output import AddsToResult
from ..training.run import train
from ..training.trainer import Trainer

FIRST_DAY = date(1950, 1, 1)
LAST_DAY = date(2049, 12, 31)
SHOWN_DAY = date(2026, 6, 12)
_DIGITS = "〇一二三四五六七八九"
SPLIT_SIZES = {"train": 6000, "validation": 100, "test": 1000}
SHOWN_DATE = f"{SHOWN_DAY.year}-{SHOWN_DAY.month}-{SHOWN_DAY.day}"
_INSPECTED = ("2026-12-6", "26-6-12", "1999/03/21", "87.1.30")  # 12 is a month in the first, and a day in the second
_REPORT = "report.html"
_OPTIONS: dict[str, Any] = {
    "tokenizer_type": "char",
    "config_overrides": "hidden_size=64,encoder_layers=2,decoder_layers=2,dropout=0",
    "max_seq_length": 32,
    "batch_tokens": 512,
    "max_steps": 700,
    "eval_steps": 20,
    "logging_steps": 2,
    "label_smoothing_factor": 0,  # a date has one reading
    "cache": False,
    "overwrite_output_dir": True,  # the data is put there first
}


def in_chinese(day: date) -> str:
    """Write a date in Chinese: 2026-6-12 is 二〇二六年六月十二日."""
    year = "".join(_DIGITS[int(digit)] for digit in str(day.year))
    return f"{year}年{_chinese_number(day.month)}月{_chinese_number(day.day)}日"


def _chinese_number(value: int) -> str:
    tens, units = divmod(value, 10)
    return (_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "") + (_DIGITS[units] if units else "")


def in_digits(day: date, generator: random.Random) -> str:
    """Write a date in a random way: one of three separators, a long or short year, with or without leading zeros."""
    year = str(day.year)[generator.choice((0, 2)) :]
    width = generator.choice((1, 2))
    return generator.choice("-/.").join([year, f"{day.month:0{width}}", f"{day.day:0{width}}"])


def date_corpus(sizes: tuple[int, ...], seed: int) -> list[list[Pair]]:
    """Return splits of the given sizes. No date is in two splits, in any spelling, and `SHOWN_DAY` is in none."""
    generator = random.Random(seed)
    days = [FIRST_DAY + timedelta(offset) for offset in range((LAST_DAY - FIRST_DAY).days + 1)]
    days.remove(SHOWN_DAY)
    generator.shuffle(days)
    pairs = (Pair(in_digits(day, generator), in_chinese(day)) for day in days)
    return [[next(pairs) for _ in range(size)] for size in sizes]


def demo(
    output_dir: str | os.PathLike[str] | None = None,
    *,
    overwrite_output_dir: bool = False,
    seed: int = 42,
    on_reading: Callable[[int, str], None] | None = None,
) -> dict[str, Any]:
    """Generate dates, train a model to read them in Chinese, test it, and write a report on how it learnt.

    Args:
        output_dir: The folder for the data, the model and the report. Default: a new one under runs/.
        overwrite_output_dir: Write into a folder that is not empty.
        seed: The seed of the data and of training.
        on_reading: Called with the step and the model's reading of 2026-6-12, whenever that changes.

    Returns:
        The run's metrics with `test_exact_match`, and the paths `output_dir` and `report`.

    Example:
        tercet.demo("dates", on_reading=print)["test_exact_match"]
    """
    seed = parse_value(ALL_OPTIONS["seed"], seed)
    names = ("runs/demo" if number == 1 else f"runs/demo-{number}" for number in count(1))
    folder = Path(output_dir or next(name for name in names if not Path(name).exists()))
    check_output(folder, parse_value(ALL_OPTIONS["overwrite_output_dir"], overwrite_output_dir))
    data = folder / "data"
    options = {"train_file": data / "train.tsv", "validation_file": data / "validation.tsv", "seed": seed, **_OPTIONS}
    callbacks = [_ShowReadings(on_reading), _TestAndInspect(data / "test.tsv", folder.resolve().name)]
    with claim_folder(data, overwrite=True), replaced_on_trial(data, _date_files(seed)):
        metrics = train("seq2seq", callbacks=callbacks, output_dir=folder, **options)
    return metrics | {"output_dir": folder, "report": folder / _REPORT}


def _date_files(seed: int) -> dict[str, str]:
    splits = dict(zip(SPLIT_SIZES, date_corpus(tuple(SPLIT_SIZES.values()), seed), strict=True))
    splits["validation"][0] = Pair(SHOWN_DATE, in_chinese(SHOWN_DAY))  # the replay follows this example
    return {f"{name}.tsv": "".join(f"{one}\t{other}\n" for one, other in pairs) for name, pairs in splits.items()}


class _TestAndInspect(AddsToResult):
    def __init__(self, test_file: Path, name: str) -> None:
        self.test_file = test_file
        self.name = name

    def add_to_result(self, folder: Path) -> dict[str, Any]:
        report = inspect(folder, _INSPECTED, token="12")
        report._details["name"] = self.name
        report.save(folder / _REPORT)
        return {"test_exact_match": evaluate(folder, self.test_file)["exact_match"]}


class _ShowReadings(ShowSamples):
    def __init__(self, show: Callable[[int, str], None] | None) -> None:
        self.show = show
        self.last_reading: str | None = None

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        (sample,) = trainer.evaluator.samples(trainer.model, [Pair(SHOWN_DATE, "")])
        reading = sample.frame["output"]
        if self.show and (reading != self.last_reading or step.is_last):
            self.show(step.number, reading)
        self.last_reading = reading
