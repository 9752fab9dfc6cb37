"""Forecasts numeric series with an encoder. As in PatchTST, each channel is read alone, in patches."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput, can_return_tuple

from ...configuration.forecast_config import TercetForecastConfig
from ...errors import TercetError
from ..backbone.stack import Stack
from ..losses.loss_terms import LossOutput, LossTerm

# The smallest scale of a window, as a share of the channel's deviation in training. Without it, a value that follows
# a flat window would be divided by zero.
_MIN_SCALE = 0.05


class Regressors(NamedTuple):
    """Holds the inputs of the head, each (batch, channels, …). The lags are (past value - level) / scale."""

    lags: Tensor
    features: Tensor
    level: Tensor
    scale: Tensor

    def normalized(self, future_values: Tensor) -> Tensor:
        return (future_values.mT - self.level) / self.scale


@dataclass
class ForecastOutput(ModelOutput):
    """Holds a forecast, where prediction = level + from_lags + from_features.

    Each field except the loss is (batch, horizon, channels), in the units of the series.
    """

    loss: Tensor | None = None
    prediction: Tensor | None = None
    level: Tensor | None = None
    from_lags: Tensor | None = None
    from_features: Tensor | None = None
    lags_alone: Tensor | None = None  # the prediction of a regression that has no features


class TercetForecastModel(Stack):
    """Predicts the next `horizon` values of a series from its past values (lags) and the encoder's features.

    `head` is trained with the stack. After training, a ridge regression refits `head` and fits `lags_head`.

    Args:
        config: A `TercetForecastConfig`.

    Example:
        >>> model = tercet.TercetForecastModel(tercet.TercetForecastConfig.from_preset("tiny"))
        >>> forecast = model(torch.randn(1, 64, 1)).prediction  # (1, horizon, 1)
    """

    config: TercetForecastConfig
    main_input_name = "past_values"

    def __init__(self, config: TercetForecastConfig) -> None:
        super().__init__(config, config.num_hidden_layers)
        self.embed_patches = nn.Linear(config.patch_length, config.hidden_size)
        self.head = nn.Linear(config.context_length + 2 * config.hidden_size, config.horizon)
        self.lags_head = nn.Linear(config.context_length, config.horizon).requires_grad_(False)
        self.head.init_std = self.lags_head.init_std = 0.0  # type: ignore[assignment]
        self.post_init()

    def regressors(self, past_values: Tensor) -> Regressors:
        """Compute the head's inputs from the last `context_length` steps. Each window is normalized by itself."""
        config = self.config
        channels = len(config.channels or ())
        if past_values.ndim != 3 or past_values.shape[1] < config.context_length or past_values.shape[2] != channels:
            expected = f"(batch, {config.context_length} or more, {channels})"
            raise TercetError(f"past_values must have the shape {expected}, not {tuple(past_values.shape)}.")
        values = carried_forward(past_values[:, -config.context_length :].mT.float())
        min_scale = _MIN_SCALE * values.new_tensor(config.channel_deviations)[:, None]
        level = values.mean(-1, keepdim=True)
        scale = values.std(-1, keepdim=True, correction=0).hypot(min_scale)
        lags = (values - level) / scale
        padded = F.pad(lags, (-config.context_length % config.patch_length, 0))
        patches = padded.unflatten(-1, (-1, config.patch_length))
        hidden = self.transform(self.embed_patches(patches.flatten(0, 1).to(self.dtype))).last_hidden_state
        features = torch.cat([hidden[:, -1], hidden.mean(1)], dim=-1).unflatten(0, lags.shape[:2])
        return Regressors(lags, features.float(), level, scale)

    @can_return_tuple
    def forward(
        self, past_values: Tensor, future_values: Tensor | None = None, loss_only: bool = False, **unused: Any
    ) -> ForecastOutput | LossOutput:
        """Return the forecast, and the loss if there are `future_values`. Both inputs are (batch, time, channels).

        NaN marks a missing value. The loss is the squared error of the normalized values that are known.
        """
        regressors = self.regressors(past_values)
        lags, features, level, scale = regressors
        with torch.autocast(lags.device.type, enabled=False):
            lag_weight, feature_weight = self.head.weight.float().split([lags.shape[-1], features.shape[-1]], dim=1)
            lag_output = lags @ lag_weight.T + self.head.bias
            feature_output = features @ feature_weight.T
        loss = None
        if future_values is not None:
            targets = regressors.normalized(future_values)
            known = ~targets.isnan()
            term = LossTerm(torch.where(known, lag_output + feature_output - targets, 0).square().sum(), known.sum())
            loss = term.mean()
            if loss_only:
                return LossOutput(loss=loss, terms={"future_values": term})
        from_lags, from_features = lag_output * scale, feature_output * scale
        lags_alone = level + scale * self.lags_head(lags.to(self.dtype))
        fields = level + from_lags + from_features, level.expand_as(lags_alone), from_lags, from_features, lags_alone
        return ForecastOutput(loss, *(values.mT for values in fields))


def carried_forward(values: Tensor) -> Tensor:
    """Replace each NaN with the last known value on the last axis. Leading NaNs get the first known value."""
    known = ~values.isnan()
    steps = torch.arange(values.shape[-1], device=values.device)
    latest = (steps * known).cummax(-1).values
    return values.gather(-1, latest.maximum(known.byte().argmax(-1, keepdim=True)))
