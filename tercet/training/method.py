"""What a method is, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from .loop import Step
from .resolved_run import PreparedRun
from .scoring import Scorer


@dataclass(frozen=True)
class TrainedModel:
    prepared: PreparedRun  # as it was trained in the end
    scorer: Scorer  # which holds the best weights, and their scores
    seconds: float  # of setting up and training
    last_step: Step = field(default_factory=Step)
    training_vectors: tuple[Sequence[Any], Tensor] | None = None  # the records of a fitted head, and their vectors


class Method(Protocol):
    def train(self, prepared: PreparedRun) -> TrainedModel:
        """Train the run's model. Every process of a launch calls this."""
