"""Fits a ridge regression from sums of products, so that the examples need not be held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PENALTIES = tuple(10.0**power for power in range(-4, 5))  # on the mean squared error


@dataclass
class Moments:
    """The means of xxᵀ and xyᵀ, where x ends with a 1 for the intercept."""

    xx: Tensor
    xy: Tensor

    @classmethod
    def of(cls, batches: Iterable[tuple[Tensor, Tensor]]) -> Self:
        """Compute the means over batches of inputs (rows, inputs) and targets (rows, outputs)."""
        xx = xy = torch.zeros(())
        rows = 0
        for inputs, targets in batches:
            x = F.pad(inputs.cpu().double(), (0, 1), value=1)
            xx = xx + x.T @ x
            xy = xy + x.T @ targets.cpu().double()
            rows += len(x)
        return cls(xx / max(1, rows), xy / max(1, rows))

    def solve(self, penalties: Tensor) -> Tensor:
        """Return the weights (inputs + 1, outputs). An infinite penalty drops its input. The intercept has none."""
        penalties = F.pad(penalties.double(), (0, 1), value=1e-12)
        used = penalties.isfinite()
        weights = torch.zeros_like(self.xy)
        weights[used] = torch.linalg.solve(self.xx[used][:, used] + penalties[used].diag(), self.xy[used])
        return weights

    def error(self, weights: Tensor) -> float:
        """Return the mean squared error, without the term that does not depend on the weights."""
        return (weights * (self.xx @ weights - 2 * self.xy)).sum().item()


def fit_ridge(layer: nn.Linear, training: Moments, validation: Moments, choices: Iterable[Tensor]) -> None:
    """Solve for each choice of penalties, and put the solution with the least validation error into `layer`."""
    best = min(map(training.solve, choices), key=validation.error).to(layer.weight)
    layer.weight.data = best[: layer.in_features].T.contiguous()
    layer.bias.data = best[-1].clone()
