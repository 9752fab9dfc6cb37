"""Evaluates during a run, shows samples, and remembers the best weights."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from ..notices import notify
from .tasks.task import Task

Watcher = Callable[[int, Task, PreTrainedModel], None]


class Validator:
    """With a `watcher`, that is shown the model at each evaluation, in place of the usual samples."""

    def __init__(self, task: Task, model: PreTrainedModel, records: Sequence[Any], watcher: Watcher | None) -> None:
        self.task, self.model, self.records, self.watcher = task, model, records, watcher
        self.table = task.validation_table(records)
        self.best: dict[str, Any] = {}
        self.best_weights: dict[str, torch.Tensor] = {}
        self.evaluations_without_gain = 0

    @torch.no_grad()
    def evaluate(self, step: int) -> dict[str, Any]:
        self.model.eval()
        device = self.model.device
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            torch.manual_seed(0)
            metrics = self.task.validate(self.model, self.records, self.table)
            if self.watcher:
                self.watcher(step, self.task, self.model)
            else:
                notify(
                    f"Step {step}: " + ", ".join(f"validation {name} {value:.4f}" for name, value in metrics.items())
                )
                for sample in self.task.samples(self.model, self.records[:: max(1, len(self.records) // 3)][:3]):
                    notify(f"    {sample}")

        self.evaluations_without_gain += 1
        if self._score(metrics) > (self._score(self.best) if self.best else -math.inf):
            self.best, self.evaluations_without_gain = {"best_step": step, **metrics}, 0
            self.keep_weights(dict(self.model.named_parameters()))
        return metrics

    def _score(self, metrics: dict[str, Any]) -> float:
        """The task's own measure decides, and the loss breaks its ties."""
        return metrics.get(self.task.criterion, 0.0) - 1e-6 * metrics["loss"]

    def keep_weights(self, weights: dict[str, torch.Tensor]) -> None:
        self.best_weights = {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}

    @torch.no_grad()
    def restore_best(self) -> None:
        for name, weight in self.model.named_parameters():
            weight.copy_(self.best_weights[name])
