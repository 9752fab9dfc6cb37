"""Fits the forecaster's ridge heads from sums of products, so that the examples need not be held in memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...data.batching.ragged import TokenTable
from ...data.corpus.corpus import Corpus
from ...errors import TercetError
from ..base import Evaluator
from ..batches import validation_batches
from ..needs import Validation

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


class RidgeHeads:
    """Fits a forecaster's heads once its encoder is trained."""

    def finish(self, evaluator: Evaluator[Any], model: PreTrainedModel, corpus: Corpus, best: Validation) -> Validation:
        """Fit both ridge heads. Lags and features have a penalty each, and an infinite one leaves the features out."""

        def examples(table: TokenTable) -> Iterator[tuple[Tensor, Tensor]]:
            for _, batch in validation_batches(evaluator.processor, model, table):
                regressors = model.regressors(batch["past_values"])
                targets = regressors.normalized(batch["future_values"])
                complete = ~targets.isnan().any(-1)
                yield torch.cat([regressors.lags, regressors.features], dim=-1)[complete], targets[complete]

        def penalties(for_features: Sequence[float]) -> Iterator[Tensor]:
            sizes = torch.tensor([model.config.context_length, 2 * model.config.hidden_size])
            return (torch.tensor(pair).repeat_interleave(sizes) for pair in product(PENALTIES, for_features))

        training_moments = Moments.of(examples(corpus.first_table))
        if not training_moments.xx.any():
            raise TercetError(f"No {model.config.horizon} values in a row are without a gap. Lower --horizon.")
        validation_moments = Moments.of(examples(corpus.validation_table))
        if not validation_moments.xx.any():
            validation_moments = training_moments
        fit_ridge(model.head, training_moments, validation_moments, penalties([*PENALTIES, math.inf]))
        fit_ridge(model.lags_head, training_moments, validation_moments, penalties([math.inf]))
        return evaluator.validate(model, corpus.scan.validation, corpus.validation_table)
