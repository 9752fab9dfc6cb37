"""Splits a series in time, chooses the sizes of its windows, and scores and makes forecasts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...configuration.base_config import TercetConfig
from ...configuration.heads import FORECAST
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded, RecordPass
from ...data.corpus.run_sources import RunSources, Split
from ...data.corpus.scan import CorpusScan, read_validation
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...modeling.models.forecast import carried_forward
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ..base import Evaluator, Processor, Survey, Task, read_each
from ..batches import validation_batches
from ..needs import EarlierModel, Metrics, ModelNeeds
from ..prediction import Result
from ..torch_engine import TorchEngine
from . import SPEC, ForecastOptions
from .reader import read_series
from .ridge import RidgeHeads

_OUTPUTS = ("prediction", "level", "from_lags", "from_features")  # the first is the sum of the others
_WINDOWS_PER_BATCH = 32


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


class ForecastEvaluator(Evaluator[ForecastProcessor]):
    final_passes = 2
    can_sample = False  # the records are one series

    def outputs(self, model: PreTrainedModel, records: Sequence[Point], table: TokenTable) -> Tensor:
        """Return the errors of the model, its ridge head and the last season: (3, windows, steps, channels)."""
        season = model.config.season
        errors = []
        for _, batch in validation_batches(self.processor, model, table):
            output = model(batch["past_values"])
            last_season = carried_forward(batch["past_values"].mT).mT[:, -season:]
            naive = last_season[:, torch.arange(model.config.horizon) % season]
            errors.append((torch.stack([output.prediction, output.lags_alone, naive]) - batch["future_values"]).cpu())
        return torch.cat(errors, dim=1).double()

    def score(self, records: Sequence[Point], outputs: Tensor) -> Metrics:
        metrics = {}
        for prefix, error in zip(("", "ridge_", "seasonal_naive_"), outputs, strict=True):
            metrics[f"{prefix}mae"] = error.abs().nanmean().item()
            metrics[f"{prefix}rmse"] = error.square().nanmean().sqrt().item()
        return metrics


class ForecastPredictor:
    def __init__(self, engine: TorchEngine, options: ForecastOptions) -> None:
        self.model = engine.model

    def forecast(self, source: Source) -> Iterator[Result]:
        """Yield a result for each step and channel that follows the end of the series."""
        model, config = self.model, self.model.config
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


@dataclass(frozen=True)
class ForecastTask(Task[Point]):
    """Every series that the task reads must have these channels and this time step."""

    spec = SPEC
    record_type = Point
    processor = ForecastProcessor
    evaluator = ForecastEvaluator

    channels: list[str]
    time_step: str
    context_length: int

    @classmethod
    def from_data(cls, options: ForecastOptions, sources: RunSources, model: ModelOptions | TercetConfig) -> Self:
        """Read the training series, and choose the sizes that the user left open from its length and its dates."""
        if isinstance(model, TercetConfig):
            return cls(with_defaults(options, vars(model)), model.channels, model.time_step, model.context_length)
        assert sources.first
        series = read_series(sources.first[0])
        steps = _training_steps(len(series.values), sources)
        season = options.season or (series.clock.usual_season if series.clock.usual_season <= steps // 4 else 1)
        horizon = options.horizon or max(1, min(season if season > 1 else 8, steps // 16))
        usual_length = max(8, season, min(512, steps // 4, max(32, 3 * season, 2 * horizon)))
        options = replace(options, season=season, horizon=horizon)
        return cls(options, series.channels, str(series.clock), model.max_seq_length or usual_length)

    def read(self, split: Split) -> RecordPass:
        return read_each(split, self._read_points)

    def _read_points(self, source: Source) -> Iterator[Point]:
        series = read_series(source, self.channels)
        series.check_for(self.channels, self.time_step, source)
        return (Point(series.clock.time(step), tuple(values)) for step, values in enumerate(series.values.tolist()))

    def texts(self, record: Point) -> Sequence[str]:
        return [record.time, *(f"{value:.7g}" for value in record.values)]

    def preview(self, survey: Survey) -> dict[str, Any]:
        return survey.summary(self._show)

    def _show(self, record: Point) -> dict[str, Any]:
        """Return the time, and each channel's value under the channel's name. A missing value is None."""
        values = [None if math.isnan(value) else float(f"{value:.7g}") for value in record.values]
        names = [f"{name} (channel)" if name == "time" else name for name in self.channels]
        return {"time": record.time, **dict(zip(names, values, strict=True))}

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Hold out the last fifth. Its first windows look back into the training data, as real forecasts will."""
        length = self.context_length
        if self.options.season > length:
            raise TercetError(f"--max_seq_length {length} must hold a --season of {self.options.season}.")
        records, counts = self.read(sources.training)
        points = list(records)
        steps = _training_steps(len(points), sources)
        if sources.validation:
            validation, validation_counts = read_validation(self, sources.validation)
            counts += validation_counts
        else:
            validation = points[max(0, steps - length) :]
        if min(steps, len(validation)) < length + self.options.horizon:
            raise TercetError(
                f"Training has {steps} steps and validation {len(validation)}, but each needs {length} to look "
                f"back on (--max_seq_length) and {self.options.horizon} to forecast (--horizon)."
            )
        return CorpusScan(
            examples=steps,
            sample=points[:steps],
            label_examples=[],
            validation=validation,
            held_out_keys=[point.time for point in points[steps:]],
            is_complete=True,
            counts=counts,
            chosen_options={"max_seq_length": length, "batch_tokens": _WINDOWS_PER_BATCH * length},
        )

    def describe(self, records: Sequence[Point], earlier: EarlierModel | None = None) -> ModelNeeds:
        values = np.array([record.values for record in records], np.float32)
        for name, column in zip(self.channels, values.T, strict=True):
            if np.isnan(column).all():
                raise TercetError(f"Column {name} has no value in the training part. Leave it out with --columns.")
        config_fields = {
            "vocab_size": 1,
            "channels": self.channels,
            "channel_deviations": [float(one) or 1.0 for one in np.nanstd(values, axis=0, dtype=np.float64)],
            "time_step": self.time_step,
            "context_length": self.context_length,
            "patch_length": max(1, min(16, self.context_length // 8)),
            "horizon": self.options.horizon,
            "season": self.options.season,
        }
        return ModelNeeds(FORECAST, self.context_length, config_fields, finisher=RidgeHeads())


def _training_steps(steps: int, sources: RunSources) -> int:
    return steps if sources.validation else round(steps * (1 - SPEC.validation_share))
