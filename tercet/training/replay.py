"""replay.jsonl: what the model made of one validation example as it learnt, for `tercet inspect`."""

import json
import math
import time
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ..inspection.history import REPLAY
from .loop import Step
from .output import keep_until
from .tasks.task import Task
from .validation import aside

# A snapshot is due when the loss has fallen to that share and the steps have grown by that factor since the last one.
_FALL, _GROWTH = 0.92, 1.25
_LATEST = 0.1  # of the run: after that, one is due in any case
_TIME_SHARE, _FREE_SECONDS = 0.02, 0.5  # what snapshots may take, the first and the last aside


class Replay:
    def __init__(self, task: Task, record: Any, after: Step | None) -> None:
        self.task, self.record, self.path = task, record, Path(task.options.output_dir, REPLAY)
        keep_until(self.path, after.number if after else -1)
        self.loss = self.shown_loss = math.nan
        self.shown_step, self.shown_progress, self.seconds = 0, after.progress if after else 0.0, 0.0

    def note(self, step: Step, model: PreTrainedModel | None) -> None:
        """After every step. `model` is None where the whole of it is not at hand."""
        if math.isfinite(step.loss) and math.isnan(self.loss):
            self.loss = self.shown_loss = step.loss
        elif math.isfinite(step.loss):  # a young run's loss falls faster than it scatters, and an old one's does not
            self.loss += (step.loss - self.loss) * min(1, max(0.02, 10 / step.number))
        fell = self.loss <= _FALL * self.shown_loss and step.number >= _GROWTH * self.shown_step
        due = fell or step.progress - self.shown_progress >= _LATEST
        affordable = self.seconds <= _FREE_SECONDS + _TIME_SHARE * step.seconds
        if model is not None and (step.is_last or (due and affordable)):
            started = time.monotonic()
            self.take(model, step.number)
            self.shown_loss, self.shown_step, self.shown_progress = self.loss, step.number, step.progress
            self.seconds += time.monotonic() - started

    def take(self, model: PreTrainedModel, step: int) -> None:
        with aside(model):
            seen = self.task.snapshot(model, self.record)
        if seen:
            line = {"step": step, "loss": self.loss if math.isfinite(self.loss) else None, **seen}
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line, ensure_ascii=False) + "\n")
