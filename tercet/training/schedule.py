"""When a run ends, and the learning rate on the way there."""

import math

from .options import TrainingOptions


class Schedule:
    """Progress runs from 0 to 1 towards the nearest limit: steps, epochs or seconds. The rate is a function of it."""

    def __init__(self, options: TrainingOptions, seconds: float | None = None) -> None:
        self.options = options
        self.seconds = seconds
        self.winding_down: range | None = None
        self.peak: tuple[int, float] | None = None  # the step and the progress at which the warm-up ended

    def progress(self, steps: int, epochs: float, seconds: float) -> float:
        limits = ((steps, self.options.max_steps), (epochs, self.options.num_train_epochs), (seconds, self.seconds))
        return min(1.0, max(done / limit for done, limit in limits if limit))

    def finished(self, steps: int, progress: float) -> bool:
        return progress >= 1 or (self.winding_down is not None and steps >= self.winding_down.stop)

    def wind_down(self, steps: int) -> None:
        """End early, but lower the rate to zero first: much of a run's quality comes from that."""
        self.winding_down = self.winding_down or range(steps, steps + max(10, steps // 5))

    def rate(self, steps: int, progress: float) -> float:
        """For the update that follows `steps` others."""
        options, step = self.options, steps + 1
        assert options.learning_rate is not None
        if self.peak is None:
            warmth = step / options.warmup_steps if options.warmup_steps else 1.0
            warmth = max(warmth, progress / options.warmup_ratio if options.warmup_ratio else 0.0)
            if warmth < 1:
                return options.learning_rate * warmth
            self.peak = step, progress
        decayed = (progress - self.peak[1]) / (1 - self.peak[1])
        factor = {
            "linear": 1 - decayed,
            "hold_linear": min(1.0, (1 - decayed) / 0.7),  # at the peak for the first three tenths
            "cosine": 0.1 + 0.45 * (1 + math.cos(math.pi * decayed)),  # to a tenth, as in GPT-3
            "inverse_sqrt": math.sqrt(self.peak[0] / step),
            "constant": 1.0,
        }[options.lr_scheduler_type or "constant"]
        if self.winding_down is not None:
            factor *= (self.winding_down.stop - steps) / len(self.winding_down)
        return options.learning_rate * factor
