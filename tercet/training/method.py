"""What a method is, and what it returns."""

from dataclasses import dataclass, field
from typing import Protocol

from .loop import Step
from .resolved_run import PreparedRun
from .scoring import Scorer


@dataclass(frozen=True)
class TrainedModel:
    prepared: PreparedRun  # as it was trained in the end
    scorer: Scorer  # which holds the best weights, and their scores
    seconds: float  # of setting up and training
    last_step: Step = field(default_factory=Step)


class Method(Protocol):
    def train(self, prepared: PreparedRun) -> TrainedModel:
        """Train the run's model. Every process of a launch calls this."""
