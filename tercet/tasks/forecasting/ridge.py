"""Ridge regression from sums of products, so that the examples need not be held."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PENALTIES = tuple(10.0**power for power in range(-4, 5))  # on the mean squared error


@dataclass
class Moments:
    """Means of xxᵀ and xyᵀ, where x ends with a 1 for the intercept."""

    xx: Tensor
    xy: Tensor

    @classmethod
    def of(cls, batches: Iterable[tuple[Tensor, Tensor]]) -> Self:
        """Of inputs (rows, inputs) and targets (rows, outputs)."""
        xx, xy, rows = torch.zeros(()), torch.zeros(()), 0
        for inputs, targets in batches:
            x = F.pad(inputs.cpu().double(), (0, 1), value=1)
            xx, xy, rows = xx + x.T @ x, xy + x.T @ targets.cpu().double(), rows + len(x)
        return cls(xx / max(1, rows), xy / max(1, rows))

    def solve(self, penalties: Tensor) -> Tensor:
        """(inputs + 1, outputs). An infinite penalty leaves its input out, and the intercept has none."""
        penalties = F.pad(penalties.double(), (0, 1), value=1e-12)
        used, weights = penalties.isfinite(), torch.zeros_like(self.xy)
        weights[used] = torch.linalg.solve(self.xx[used][:, used] + penalties[used].diag(), self.xy[used])
        return weights

    def error(self, weights: Tensor) -> float:
        """The mean squared error, but for a term that no weights change."""
        return (weights * (self.xx @ weights - 2 * self.xy)).sum().item()


def fit(layer: nn.Linear, training: Moments, validation: Moments, choices: Iterable[Tensor]) -> None:
    """Set the layer to the solution under those penalties that does best in validation."""
    best = min(map(training.solve, choices), key=validation.error).to(layer.weight)
    layer.weight.data, layer.bias.data = best[: layer.in_features].T.contiguous(), best[-1].clone()
