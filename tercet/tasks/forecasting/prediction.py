"""What follows the end of a series."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import PreTrainedModel

from ...data.sources.source import Source
from ...errors import TercetError
from .reader import read_series


def forecast(model: PreTrainedModel, source: Source) -> Iterator[dict[str, Any]]:
    """One result for each coming step and channel, with the three parts that it is the sum of."""
    config, series = model.config, read_series(source, model.config.channels)
    series.check_for(config.channels, config.time_step, source)
    past = torch.from_numpy(series.values[-config.context_length :]).to(model.device)
    if len(past) < config.context_length or past.isnan().all(0).any():
        raise TercetError(f"The model needs {config.context_length} steps of {source}, with a value in each channel.")
    with torch.no_grad():
        out = model(past[None])
    for step in range(config.horizon):
        for place, channel in enumerate(series.channels):
            parts = {name: out[name][0, step, place] for name in ("prediction", "level", "from_lags", "from_features")}
            time = series.clock.time(len(series.values) + step)
            yield {"time": time, "channel": channel} | {name: float(f"{part:.7g}") for name, part in parts.items()}
