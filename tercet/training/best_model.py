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

    def __init__(self, strategy: Strategy, changing_weights: Callable[[PreTrainedModel], Tensors]) -> None:
        self.strategy = strategy
        self.changing_weights = changing_weights
        self.metrics: dict[str, Any] = {}  # with `best_step`; empty until a validation loss has been finite
        self.weights: Tensors = {}
        self.outputs: Sequence[Any] = ()  # for the validation records. A checkpoint does not hold them.
        self.evaluations_without_gain = 0

    def update(self, model: PreTrainedModel, step: int, validation: Validation) -> None:
        self.evaluations_without_gain += 1
        if validation.rank > (Validation(self.metrics).rank if self.metrics else -math.inf):
            self.metrics = {"best_step": step, **validation.metrics}
            self.weights = self.strategy.copy_off_device(self.changing_weights(model))
            self.outputs = validation.outputs
            self.evaluations_without_gain = 0

    def score_again(self, model: PreTrainedModel, validate: Callable[[PreTrainedModel], Validation]) -> None:
        """Replace the metrics of the best weights. `model` holds those weights only while it is validated."""
        current = {weight: weight.data for weight in self.changing_weights(model).values()}
        self.load_into(model)
        self.metrics |= validate(model).metrics
        for weight, value in current.items():
            weight.data = value

    def load_into(self, model: PreTrainedModel) -> None:
        for name, weight in self.changing_weights(model).items():
            weight.data = self.weights[name].to(weight.device)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.metrics, "evaluations_without_gain": self.evaluations_without_gain}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.metrics = state["best"]
        self.evaluations_without_gain = state["evaluations_without_gain"]
