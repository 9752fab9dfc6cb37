"""Forecasting a numeric series. An example is a window of the past, with the values that follow it."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, Table
from ...data.sources.source import Source
from ...errors import TercetError
from ...modeling.models.forecast import TercetForecastModel, carried_forward
from ...tasks.forecasting import ridge
from ...tasks.forecasting.reader import read_series
from ..corpus.survey import Survey
from ..options import TrainingOptions
from .task import Task

_FOR_TEXT = (
    *("streaming", "model_name_or_path", "tokenizer_name", "tokenizer_type", "vocab_size", "lowercase", "add_tokens"),
    "label_smoothing_factor",
)
_WINDOWS_A_BATCH = 32


class Point(NamedTuple):
    time: str
    values: tuple[float, ...]


class Forecasting(Task[Point]):
    record_type = Point
    model_classes = {"forecast": TercetForecastModel}
    reads_text = False
    validation_share = 0.2

    @classmethod
    def variant(cls, options: TrainingOptions, source: Source, targets: Source | None) -> type[Task[Any]]:
        if unfit := [name for name in _FOR_TEXT if getattr(options, name)]:
            raise TercetError(f"--{unfit[0]} does not apply to forecast.")
        if options.recipe != "fast":
            raise TercetError(f"--recipe {options.recipe} does not apply to forecast.")
        options.cache = False  # there is nothing to encode
        return cls

    def read(self, source: Source, targets: Source | None) -> Iterator[Point]:
        """The first series that is read, or else the model, says what the others must be like."""
        if hasattr(self, "config"):
            self.channels, self.step = self.config.channels, self.config.time_step
        series = read_series(source, getattr(self, "channels", ()))
        if not hasattr(self, "channels"):
            self.channels, self.step, self.season = series.channels, str(series.clock), series.clock.usual_season
        series.check_for(self.channels, self.step, source)
        return (Point(series.clock.time(step), tuple(values)) for step, values in enumerate(series.values.tolist()))

    def texts(self, record: Point) -> Sequence[str]:
        return [record.time, *(f"{value:.7g}" for value in record.values)]

    def survey(self) -> Survey:
        """Validation takes the last fifth. Its first windows look back into the training data, as forecasts will."""
        options, points = self.options, list(self.records(self.inputs.training))
        count = len(points) if self.inputs.validation else round(len(points) * (1 - self.validation_share))
        options.fill(season=self.season if self.season <= count // 4 else 1)
        season = options.season or 1
        options.fill(horizon=max(1, min(season if season > 1 else 8, count // 16)))
        horizon = options.horizon or 1
        options.fill(max_seq_length=max(8, season, min(512, count // 4, max(32, 3 * season, 2 * horizon))))
        options.fill(batch_tokens=_WINDOWS_A_BATCH * self.length)
        if season > self.length:
            raise TercetError(f"--max_seq_length {self.length} must hold a --season of {season}.")
        validation = self.validation_records() if self.inputs.validation else points[max(0, count - self.length) :]
        if min(count, len(validation)) < self.length + horizon:
            raise TercetError(
                f"Training has {count} steps and validation {len(validation)}, but each needs {self.length} to look "
                f"back on (--max_seq_length) and {horizon} to forecast (--horizon)."
            )
        return Survey(count, points[:count], [], validation, [point.time for point in points[count:]], complete=True)

    def config_fields(self, records: Sequence[Point]) -> dict[str, Any]:
        values = self.encode(records)["values"]
        assert isinstance(values, np.ndarray)
        if empty := [name for name, column in zip(self.channels, values.T, strict=True) if np.isnan(column).all()]:
            raise TercetError(f"Column {empty[0]} has no value in the training part. Leave it out with --columns.")
        return {
            "vocab_size": 1,
            "channels": self.channels,
            "channel_deviations": [float(one) or 1.0 for one in np.nanstd(values, axis=0, dtype=np.float64)],
            "time_step": self.step,
            "context_length": self.length,
            "patch_length": max(1, min(16, self.length // 8)),
            "horizon": self.options.horizon,
            "season": self.options.season,
        }

    def encode(self, records: Sequence[Point], validation: bool = False) -> Table:
        return {"values": np.array([record.values for record in records], np.float32)}

    def arrange(self, stored: Table, epoch: int | None) -> Table:
        values, length = stored["values"], self.config.context_length
        assert isinstance(values, np.ndarray)
        ends = np.arange(length, len(values) - self.config.horizon + 1)
        known = np.insert(np.cumsum(~np.isnan(values), axis=0), 0, 0, axis=0)
        usable = (known[ends] > known[ends - length]).all(axis=1)
        self.tally.skipped["windows in which a channel has no value"] += int((~usable).sum())
        return {"past_values": Ragged(values, ends[usable] - length, ends[usable])}

    def collate(self, table: Table, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        past, length = table["past_values"], self.config.context_length
        assert isinstance(past, Ragged)
        windows = past.values[past.starts[rows, None] + np.arange(length + self.config.horizon)]
        return {"past_values": windows[:, :length], "future_values": windows[:, length:]}

    def count_targets(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"future_values": (~batch["future_values"].isnan()).sum()}

    def finish(self, model: PreTrainedModel, training: Table, validation: Table) -> None:
        """The lags and the features each have a penalty. The features may be left out, if they do not help."""

        def examples(table: Table) -> Iterator[tuple[Tensor, Tensor]]:
            for _, batch in self.batches(model, table):
                given = model.regressors(batch["past_values"])
                targets = given.normalized(batch["future_values"])
                whole = ~targets.isnan().any(-1)
                yield torch.cat([given.lags, given.features], dim=-1)[whole], targets[whole]

        def penalties(for_features: Sequence[float]) -> Iterator[Tensor]:
            sizes = torch.tensor([self.config.context_length, 2 * self.config.hidden_size])
            return (torch.tensor(pair).repeat_interleave(sizes) for pair in product(ridge.PENALTIES, for_features))

        moments = [ridge.Moments.of(examples(table)) for table in (training, validation)]
        if not moments[0].xx.any():
            raise TercetError(f"No {self.config.horizon} values in a row are without a gap. Lower --horizon.")
        checks = moments[1] if moments[1].xx.any() else moments[0]
        ridge.fit(model.head, moments[0], checks, penalties([*ridge.PENALTIES, math.inf]))
        ridge.fit(model.lags_head, moments[0], checks, penalties([math.inf]))

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Point], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        """Over every window, step and channel, in the series' units."""
        season, errors = self.config.season, []
        for _, batch in self.batches(model, table):
            out, last_season = model(batch["past_values"]), carried_forward(batch["past_values"].mT).mT[:, -season:]
            naive = last_season[:, torch.arange(self.config.horizon) % season]
            errors.append((torch.stack([out.prediction, out.lags_alone, naive]) - batch["future_values"]).cpu())
        metrics = self.validate(model, records, table)
        for name, error in zip(("", "ridge_", "seasonal_naive_"), torch.cat(errors, dim=1).double(), strict=True):
            metrics |= {
                f"{name}mae": error.abs().nanmean().item(),
                f"{name}rmse": error.square().nanmean().sqrt().item(),
            }
        return metrics

    def samples(self, model: PreTrainedModel, records: Sequence[Point]) -> list[str]:
        """Single points are no window, so there is nothing to show."""
        return []
