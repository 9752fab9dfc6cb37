"""Cuts a series into windows, fits the forecaster's ridge heads, and scores and makes forecasts.

Fits a ridge regression from sums of products, so that the examples need not be held in memory.

MERGED: rewrite this docstring as one idea.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...modeling.models.forecast import carried_forward
from ..base import Metrics, Processor
from .reader import read_series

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


_OUTPUTS = ("prediction", "level", "from_lags", "from_features")  # the first is the sum of the others


class Point(NamedTuple):
    time: str
    values: tuple[float, ...]


class ForecastProcessor(Processor[Point]):
    def encode(self, records: Sequence[Point], validation: bool = False) -> Encoded:
        return Encoded({"values": np.array([record.values for record in records], np.float32)}, DataCounts())

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        """Return every window of the past that has a value in each channel."""
        values = stored["values"]
        assert isinstance(values, np.ndarray)
        length = self.config.context_length
        ends = np.arange(length, len(values) - self.config.horizon + 1)
        known_so_far = np.insert(np.cumsum(~np.isnan(values), axis=0), 0, 0, axis=0)
        usable = (known_so_far[ends] > known_so_far[ends - length]).all(axis=1)
        counts = DataCounts()
        counts.skipped["windows in which a channel has no value"] = int((~usable).sum())
        return Encoded({"past_values": Ragged(values, ends[usable] - length, ends[usable])}, counts)

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        past = table["past_values"]
        assert isinstance(past, Ragged)
        length = self.config.context_length
        windows = past.values[past.starts[rows, None] + np.arange(length + self.config.horizon)]
        return {"past_values": windows[:, :length], "future_values": windows[:, length:]}

    def count_targets(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"future_values": (~batch["future_values"].isnan()).sum()}

    def after_training(self, model: PreTrainedModel, training: TokenTable, validation: TokenTable) -> None:
        """Fit both ridge heads. Lags and features have a penalty each, and an infinite one leaves the features out."""

        def examples(table: TokenTable) -> Iterator[tuple[Tensor, Tensor]]:
            for _, batch in self.batches(model, table):
                regressors = model.regressors(batch["past_values"])
                targets = regressors.normalized(batch["future_values"])
                complete = ~targets.isnan().any(-1)
                yield torch.cat([regressors.lags, regressors.features], dim=-1)[complete], targets[complete]

        def penalties(for_features: Sequence[float]) -> Iterator[Tensor]:
            sizes = torch.tensor([self.config.context_length, 2 * self.config.hidden_size])
            return (torch.tensor(pair).repeat_interleave(sizes) for pair in product(PENALTIES, for_features))

        training_moments = Moments.of(examples(training))
        if not training_moments.xx.any():
            raise TercetError(f"No {self.config.horizon} values in a row are without a gap. Lower --horizon.")
        validation_moments = Moments.of(examples(validation))
        if not validation_moments.xx.any():
            validation_moments = training_moments
        fit_ridge(model.head, training_moments, validation_moments, penalties([*PENALTIES, math.inf]))
        fit_ridge(model.lags_head, training_moments, validation_moments, penalties([math.inf]))

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Point], table: TokenTable, loss: float
    ) -> Metrics:
        """Score the model and two baselines over every window, step and channel, in the units of the series."""
        season = self.config.season
        errors = []
        for _, batch in self.batches(model, table):
            output = model(batch["past_values"])
            last_season = carried_forward(batch["past_values"].mT).mT[:, -season:]
            naive = last_season[:, torch.arange(self.config.horizon) % season]
            errors.append((torch.stack([output.prediction, output.lags_alone, naive]) - batch["future_values"]).cpu())
        metrics = self.evaluate(model, records, table)  # again, since `after_training` has changed the heads
        for prefix, error in zip(("", "ridge_", "seasonal_naive_"), torch.cat(errors, dim=1).double(), strict=True):
            metrics[f"{prefix}mae"] = error.abs().nanmean().item()
            metrics[f"{prefix}rmse"] = error.square().nanmean().sqrt().item()
        return metrics

    def predict(self, model: PreTrainedModel, source: Source, batch_size: int) -> Iterator[dict[str, Any]]:
        """Yield a result for each step and channel that follows the end of the series."""
        config = self.config
        series = read_series(source, config.channels)
        series.check_for(config.channels, config.time_step, source)
        past = torch.from_numpy(series.values[-config.context_length :]).to(model.device)
        if len(past) < config.context_length or past.isnan().all(0).any():
            raise TercetError(
                f"The model needs {config.context_length} steps of {source}, with a value in each channel."
            )
        with torch.no_grad():
            output = model(past[None])
        for step, (column, channel) in product(range(config.horizon), enumerate(series.channels)):
            numbers = {name: float(f"{output[name][0, step, column]:.7g}") for name in _OUTPUTS}
            yield {"time": series.clock.time(len(series.values) + step), "channel": channel, **numbers}
