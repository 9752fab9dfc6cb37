"""Fits a linear head to the vectors of a frozen encoder, and cross-validates it."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...configuration.heads import MULTI_LABEL, SINGLE_LABEL
from .reader import Labelled

FOLDS = 5
_PENALTIES = (1000.0, 200.0, 40.0, 8.0, 1.5)  # of the squared weights, against the loss summed over all examples
_ITERATIONS = 40


class FittedHead(NamedTuple):
    weight: Tensor  # (labels, width)
    bias: Tensor
    held_out_logits: Tensor  # (examples, labels), each from a head that did not see the example


def assign_folds(records: Sequence[Labelled]) -> np.ndarray:
    """Deal the texts of each label into the folds in turn. Equal texts stay together."""
    labels = {record.texts[0]: str(record.label) for record in records}
    order = sorted(labels, key=lambda text: (labels[text], zlib.crc32(text.encode(errors="replace"))))
    folds = {text: index % FOLDS for index, text in enumerate(order)}
    return np.array([folds[record.texts[0]] for record in records])


def fit_head(vectors: Tensor, targets: Tensor, folds: np.ndarray, problem_type: str, labels: int) -> FittedHead:
    """Fit a logistic or ridge regression to standardized `vectors` (examples, width). The folds choose its penalty."""
    mean = vectors.mean(0)
    deviation = vectors.std(0, correction=0).clamp(min=1e-4)
    inputs = F.pad((vectors - mean) / deviation, (0, 1), value=1.0)  # the last column is for the bias
    problem = _Problem(inputs, targets, problem_type)
    held_out = [torch.from_numpy(folds == fold) for fold in range(FOLDS)]
    starts = [torch.zeros(inputs.shape[1], labels)] * FOLDS
    trials = []
    for penalty in _PENALTIES:
        starts = [problem.solve(~rows, penalty, start) for rows, start in zip(held_out, starts, strict=True)]
        logits = torch.zeros(len(inputs), labels)
        for rows, weights in zip(held_out, starts, strict=True):
            logits[rows] = inputs[rows] @ weights
        trials.append((problem.loss(logits, torch.ones(len(inputs), dtype=torch.bool)).item(), penalty, logits))
    _, penalty, logits = min(trials, key=lambda trial: trial[0])
    weights = problem.solve(torch.ones(len(inputs), dtype=torch.bool), penalty, torch.zeros_like(starts[0]))
    weight = weights[:-1].T / deviation  # so that the head takes the vectors as they are
    return FittedHead(weight, weights[-1] - weight @ mean, logits)


class _Problem(NamedTuple):
    inputs: Tensor
    targets: Tensor
    problem_type: str

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        targets = self.targets[rows]
        if self.problem_type == SINGLE_LABEL:
            return F.cross_entropy(logits, targets, reduction="sum")
        if self.problem_type == MULTI_LABEL:
            return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        return F.mse_loss(logits.flatten(), targets, reduction="sum")

    @torch.enable_grad()
    def solve(self, rows: Tensor, penalty: float, start: Tensor) -> Tensor:
        inputs = self.inputs[rows]
        weights = start.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            total = (self.loss(inputs @ weights, rows) + penalty / 2 * weights[:-1].square().sum()) / max(
                1, len(inputs)
            )
            total.backward()
            return total

        optimizer.step(objective)
        return weights.detach()
