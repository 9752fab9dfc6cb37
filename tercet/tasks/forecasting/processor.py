"""Cuts a series into windows, and scores and makes forecasts."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...modeling.models.forecast import carried_forward
from ..base import Evaluator, Processor, Result
from ..batches import validation_batches
from ..needs import Metrics
from .reader import read_series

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
    def __init__(self, processor: ForecastProcessor) -> None:
        self.config = processor.config

    def forecast(self, model: PreTrainedModel, source: Source) -> Iterator[Result]:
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
