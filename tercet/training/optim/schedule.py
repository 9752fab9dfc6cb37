"""Decides when a run ends, and gives the learning rate on the way there."""

import math
from typing import Any, NamedTuple

from ..setup.hyperparameters import Hyperparameters


class Peak(NamedTuple):
    """Says where the warm-up ended."""

    step: int
    progress: float


class Schedule:
    """Progress runs from 0 to 1, towards the nearest limit. The learning rate is a function of the progress."""

    def __init__(self, hyper: Hyperparameters, setup_seconds: float = 0.0) -> None:
        self.hyper = hyper
        self.max_seconds = max(1e-6, 60 * hyper.limits.max_minutes - setup_seconds)
        self.peak: Peak | None = None
        self.final_steps: range | None = None  # of a run that ends early, over which the rate falls to zero

    def progress(self, steps: int, epochs: float, seconds: float) -> float:
        limits = self.hyper.limits
        return min(1.0, max(steps / limits.max_steps, epochs / limits.num_train_epochs, seconds / self.max_seconds))

    def is_finished(self, steps: int, progress: float) -> bool:
        return progress >= 1 or (self.final_steps is not None and steps >= self.final_steps.stop)

    def wind_down(self, steps: int) -> None:
        """End early, but lower the rate to zero first, since much of a run's quality comes from that."""
        self.final_steps = self.final_steps or range(steps, steps + max(10, steps // 5))

    def stop_after_next(self, steps: int) -> None:
        self.final_steps = range(steps, steps + 1)

    def learning_rate(self, steps: int, progress: float) -> float:
        """Return the learning rate for the next step, given the number of steps taken."""
        hyper = self.hyper
        step = steps + 1
        if self.peak is None:
            by_steps = step / hyper.warmup_steps if hyper.warmup_steps else 1.0
            by_progress = progress / hyper.warmup_ratio if hyper.warmup_ratio else 0.0
            if (warmed_up := max(by_steps, by_progress)) < 1:
                return hyper.learning_rate * warmed_up
            self.peak = Peak(step, progress)
        decayed = (progress - self.peak.progress) / (1 - self.peak.progress)
        factor = {
            "linear": 1 - decayed,
            "hold_linear": min(1.0, (1 - decayed) / 0.7),  # at the peak for the first three tenths
            "cosine": 0.1 + 0.45 * (1 + math.cos(math.pi * decayed)),  # to a tenth, as in GPT-3
            "inverse_sqrt": math.sqrt(self.peak.step / step),
            "constant": 1.0,
        }[hyper.lr_scheduler_type]
        if self.final_steps is not None:
            factor *= (self.final_steps.stop - steps) / len(self.final_steps)
        return hyper.learning_rate * factor

    def stretch(self, factor: float) -> None:
        """Adapt to a longer limit, under which the progress so far is `factor` times what it was."""
        self.final_steps = None
        if self.peak:
            self.peak = Peak(self.peak.step, self.peak.progress * factor)

    def state_dict(self) -> dict[str, Any]:
        final_steps = self.final_steps and [self.final_steps.start, self.final_steps.stop]
        return {"peak": self.peak, "winding_down": final_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.peak = state["peak"] and Peak(*state["peak"])
        self.final_steps = state["winding_down"] and range(*state["winding_down"])
