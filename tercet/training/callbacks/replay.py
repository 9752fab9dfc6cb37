"""Writes replay.jsonl for `tercet inspect`: what the model made of one validation example as it learnt."""

import json
import math
import time
from typing import Any

from ...inspection.trace import REPLAY
from ...storage.files import writing
from ..callback import Callback
from ..checkpoints.records import records_dir
from ..loop import Step
from ..scoring import eval_mode
from ..trainer import Trainer
from .logging import truncate_log

# A snapshot is due when, since the last one, the loss has fallen to this share and the steps have grown by this factor.
_LOSS_SHARE = 0.92
_STEP_FACTOR = 1.25
_MAX_GAP = 0.1  # of the run: after this long, a snapshot is due in any case
# Snapshots, other than the first and the last, may take these seconds plus this share of the run.
_FREE_SECONDS = 0.5
_TIME_SHARE = 0.02


class Replay(Callback):
    """Runs in rank 0. A model that is split over processes is at hand only during evaluations."""

    def __init__(self, output_dir: str) -> None:
        self.path = records_dir(output_dir) / REPLAY
        self.smoothed_loss = self.snapshot_loss = math.nan
        self.seconds_spent = 0.0

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        self.snapshot_step = Step(progress=step.progress)
        truncate_log(self.path, step.number or -1)
        if step.number == 0:
            self.take(trainer, step)

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        if math.isfinite(step.loss) and math.isnan(self.smoothed_loss):
            self.smoothed_loss = self.snapshot_loss = step.loss
        elif math.isfinite(step.loss):  # smooth less at first, when the loss falls faster than it scatters
            self.smoothed_loss += (step.loss - self.smoothed_loss) * min(1, max(0.02, 10 / step.number))
        if not trainer.strategy.splits_model:
            self._take_if_due(trainer, step)

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        if trainer.strategy.splits_model:
            self._take_if_due(trainer, step)

    def _take_if_due(self, trainer: Trainer, step: Step) -> None:
        last = self.snapshot_step
        loss_fell = self.smoothed_loss <= _LOSS_SHARE * self.snapshot_loss and step.number >= _STEP_FACTOR * last.number
        is_due = loss_fell or step.progress - last.progress >= _MAX_GAP
        is_affordable = self.seconds_spent <= _FREE_SECONDS + _TIME_SHARE * step.seconds
        if (step.is_last or (is_due and is_affordable)) and trainer.scorer.has_time:
            started = time.monotonic()
            self.take(trainer, step)
            self.snapshot_step = step
            self.snapshot_loss = self.smoothed_loss
            self.seconds_spent += time.monotonic() - started

    def take(self, trainer: Trainer, step: Step) -> None:
        with eval_mode(trainer.model):
            samples = trainer.evaluator.samples(trainer.model, trainer.corpus.scan.validation[:1], traced=True)
        if samples and (frame := samples[0].frame):
            loss = self.smoothed_loss if math.isfinite(self.smoothed_loss) else None
            with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step.number, "loss": loss, **frame}, ensure_ascii=False) + "\n")
