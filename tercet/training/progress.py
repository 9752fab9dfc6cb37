"""The progress bar, and log.jsonl."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..utils.logging import logger
from .loop import Step
from .options import TrainingOptions
from .output import keep_until

_STEPS_TO_ESTIMATE = 5


class Progress:
    def __init__(
        self, options: TrainingOptions, track: Callable[[dict[str, Any], int], None], after: Step | None
    ) -> None:
        self.log, self.track = Path(options.output_dir, "log.jsonl"), track
        keep_until(self.log, after.number if after else 0)
        self.logging_steps = options.logging_steps
        self.may_end_early = bool(options.patience)
        self.since = time.monotonic()
        self.pending: list[Step] = []
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self.bar = tqdm(
            total=1.0,
            initial=after.progress if after else 0,
            bar_format=layout,
            mininterval=0.5,
            smoothing=0,
            dynamic_ncols=True,
        )
        if not self.bar.fp.isatty():
            self.bar.mininterval = self.bar.maxinterval = 15  # a log file keeps every redrawing

    def record(self, step: Step, evaluate: Callable[[int], dict[str, Any]] | None = None) -> None:
        """The time that `evaluate` takes does not count against the training speed."""
        now = time.monotonic()
        self.pending.append(step)
        if step.number == _STEPS_TO_ESTIMATE and self.may_end_early:
            longest = tqdm.format_interval(step.seconds / step.progress)
            logger.info(f"Training ends when validation stops improving, and after about {longest} at the latest.")
        if math.isnan(step.loss):
            logger.info(f"Step {step.number} was skipped: its loss or its gradient was not finite.")
        if evaluate or step.is_last or step.number == 1 or step.number % self.logging_steps == 0:
            self._write(step, now, evaluate(step.number) if evaluate else {})
        self.bar.update(step.progress - self.bar.n)

    def _write(self, step: Step, now: float, validation: dict[str, Any]) -> None:
        losses = [pending.loss for pending in self.pending if not math.isnan(pending.loss)]
        loss = sum(losses) / len(losses) if losses else None
        speed = sum(pending.tokens for pending in self.pending) / (now - self.since)
        line = {
            "step": step.number,
            "epoch": round(step.epochs, 4),
            "seconds": round(step.seconds, 2),
            "loss": loss,
            "learning_rate": step.learning_rate,
            "tokens_per_second": round(speed),
            **{f"eval_{name}": value for name, value in validation.items()},
        }
        with self.log.open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")
        self.track({name: value for name, value in line.items() if name != "step" and value is not None}, step.number)
        shown = math.nan if loss is None else loss
        self.bar.set_postfix_str(f"step {step.number}, loss {shown:.3f}, {speed:,.0f} tokens/s", refresh=False)
        self.pending, self.since = [], time.monotonic()

    def close(self) -> None:
        self.bar.close()
