"""Reports a run's progress: as a bar, in log.jsonl, and to the trackers in --report_to."""

import json
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, get_available_trackers
from tqdm import tqdm

from ...errors import TercetError, check_choice
from ...storage.files import writing
from ...utils.logging import logger, progress_bar
from ..callback import Callback
from ..checkpoints.records import records_dir
from ..loop import Step
from ..trainer import Trainer
from .evaluation import is_evaluation_step

_STEPS_BEFORE_THE_ESTIMATE = 5


class Logging(Callback):
    """Runs in rank 0, and before `Evaluation`, whose time does not count against the training speed."""

    def __init__(self, output_dir: str, logging_steps: int) -> None:
        self.path = records_dir(output_dir) / "log.jsonl"
        self.logging_steps = logging_steps
        self.unlogged: list[Step] = []

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        truncate_log(self.path, step.number)
        self.logged_at = self.stepped_at = time.monotonic()
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self.bar = progress_bar(total=1.0, initial=step.progress, bar_format=layout, smoothing=0, dynamic_ncols=True)

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        self.stepped_at = time.monotonic()
        self.unlogged.append(step)
        if step.number == _STEPS_BEFORE_THE_ESTIMATE and trainer.run.hyper.patience:
            longest = tqdm.format_interval(step.seconds / step.progress)
            logger.info(f"Training ends when validation stops improving, and after about {longest} at the latest.")
        if math.isnan(step.loss):
            logger.warning(f"Step {step.number} was skipped: its loss or its gradient was not finite.")
        is_due = step.number == 1 or step.number % self.logging_steps == 0
        if is_due and not is_evaluation_step(trainer, step):
            self._write(trainer, step, {})
        self.bar.update(step.progress - self.bar.n)

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        self._write(trainer, step, metrics)

    def on_train_end(self, trainer: Trainer, step: Step) -> None:
        self.bar.close()

    def _write(self, trainer: Trainer, step: Step, validation: dict[str, Any]) -> None:
        losses = [one.loss for one in self.unlogged if not math.isnan(one.loss)]
        loss = sum(losses) / len(losses) if losses else None
        speed = sum(one.tokens for one in self.unlogged) / (self.stepped_at - self.logged_at)
        line = {
            "step": step.number,
            "epoch": round(step.epochs, 4),
            "seconds": round(step.seconds, 2),
            "loss": loss,
            "learning_rate": step.learning_rate,
            "tokens_per_second": round(speed),
            **{f"eval_{name}": value for name, value in validation.items()},
        }
        with writing(self.path), self.path.open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")
        trainer.emit("on_log", line)
        shown_loss = math.nan if loss is None else loss
        self.bar.set_postfix_str(f"step {step.number}, loss {shown_loss:.3f}, {speed:,.0f} tokens/s", refresh=False)
        self.unlogged = []
        self.logged_at = time.monotonic()


def truncate_log(path: Path, last_step: int) -> None:
    """Remove the lines after `last_step`, which a resumed run writes again, and half a line that a kill has left."""
    with writing(path), path.open("a+b") as file:
        file.seek(0)
        size = 0
        for line in file:
            match = re.fullmatch(rb'{"step": (\d+),.*}\r?\n', line)
            if not match or int(match[1]) > last_step:
                break
            size += len(line)
        file.truncate(size)


def find_trackers(names: Sequence[str] | None) -> list[type[GeneralTracker]]:
    """Return Accelerate's classes for these trackers. Accelerate itself would skip one that is not installed."""
    names = [name for name in names or () if name != "none"]
    for name in names:
        check_choice("--report_to", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise TercetError(f"--report_to {name} needs that library: pip install {name}")
    return [LOGGER_TYPE_TO_CLASS[name] for name in names]


class Tracking(Callback):
    """Feeds one tracker. Runs in rank 0."""

    def __init__(self, tracker_class: type[GeneralTracker], output_dir: str) -> None:
        folder = [Path(output_dir, "runs")] if tracker_class.requires_logging_directory else []
        self.tracker = tracker_class(Path(output_dir).resolve().name, *folder)

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        self.tracker.start()
        options = trainer.run.to_options()
        self.tracker.store_init_configuration(
            {name: value for name, value in options.items() if isinstance(value, int | float | str)}
        )

    def on_log(self, trainer: Trainer, step: Step, line: dict[str, Any]) -> None:
        values = {name: value for name, value in line.items() if name != "step" and value is not None}
        self.tracker.log(values, step=step.number)

    def on_train_end(self, trainer: Trainer, step: Step) -> None:
        self.tracker.finish()
