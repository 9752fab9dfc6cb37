"""Evaluates during a run, shows samples, and remembers the best weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel

from ..data.batching.ragged import Table
from ..utils.logging import logger
from .parallel.replicated import Replicated
from .tasks.task import Task

Watcher = Callable[[int, Task, PreTrainedModel], None]


class Validator:
    """With a `watcher`, that is shown the model at each evaluation, in place of the usual samples."""

    def __init__(
        self, task: Task, layout: Replicated, records: Sequence[Any], table: Table, watcher: Watcher | None
    ) -> None:
        self.task, self.layout, self.records, self.table, self.watcher = task, layout, records, table, watcher
        self.best: dict[str, Any] = {}
        self.best_weights: dict[str, torch.Tensor] = {}
        self.evaluations_without_gain = 0

    def evaluate(self, model: PreTrainedModel, step: int) -> dict[str, Any]:
        with aside(model):
            metrics = self.task.validate(model, self.records, self.table)
            if self.watcher:
                self.watcher(step, self.task, model)
            else:
                logger.info(
                    f"Step {step}: " + ", ".join(f"validation {name} {value:.4f}" for name, value in metrics.items())
                )
                for sample in self.task.samples(model, self.records[:: max(1, len(self.records) // 3)][:3]):
                    logger.info(f"    {sample}")

        self.evaluations_without_gain += 1
        if self._score(metrics) > (self._score(self.best) if self.best else -math.inf):
            self.best, self.evaluations_without_gain = {"best_step": step, **metrics}, 0
            self.best_weights = self.layout.kept(dict(model.named_parameters()))
        return metrics

    def _score(self, metrics: dict[str, Any]) -> float:
        """The task's own measure decides, and the loss breaks its ties."""
        return metrics.get(self.task.criterion, 0.0) - 1e-6 * metrics["loss"]

    def restore_best(self, model: PreTrainedModel) -> None:
        for name, weight in model.named_parameters():
            weight.data = self.best_weights[name].to(weight.device)


@contextmanager
def aside(model: PreTrainedModel) -> Iterator[None]:
    """For looking at a model in the middle of a run, whose random numbers stay as they were."""
    device = model.eval().device
    with torch.no_grad(), torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(0)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(0)
        yield
