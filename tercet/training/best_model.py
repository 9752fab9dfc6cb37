"""Remembers the weights that did best in validation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from transformers import PreTrainedModel

from ..distributed.ddp import Tensors
from ..distributed.strategy import Strategy
from ..tasks.base import Validation


class BestModel:
    """Only rank 0 evaluates, so only there does this hold weights."""

    def __init__(
        self, strategy: Strategy, metric: str | None, changing_weights: Callable[[PreTrainedModel], Tensors]
    ) -> None:
        self.strategy = strategy
        self.changing_weights = changing_weights
        self.metric = metric
        self.metrics: dict[str, Any] = {}  # with `best_step`; empty until a validation loss has been finite
        self.weights: Tensors = {}
        self.outputs: Sequence[Any] = ()  # for the validation records. A checkpoint does not hold them.
        self.evaluations_without_gain = 0

    def update(self, model: PreTrainedModel, step: int, validation: Validation) -> None:
        metrics = validation.metrics
        self.evaluations_without_gain += 1
        if self._score(metrics) > (self._score(self.metrics) if self.metrics else -math.inf):
            self.metrics = {"best_step": step, **metrics}
            self.weights = self.strategy.copy_off_device(self.changing_weights(model))
            self.outputs = validation.outputs
            self.evaluations_without_gain = 0

    def _score(self, metrics: dict[str, Any]) -> float:
        """Rank by the task's own metric, and break ties by the loss."""
        return metrics.get(self.metric or "", 0.0) - 1e-6 * metrics["loss"]

    def load_into(self, model: PreTrainedModel) -> None:
        for name, weight in self.changing_weights(model).items():
            weight.data = self.weights[name].to(weight.device)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.metrics, "evaluations_without_gain": self.evaluations_without_gain}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.metrics = state["best"]
        self.evaluations_without_gain = state["evaluations_without_gain"]
