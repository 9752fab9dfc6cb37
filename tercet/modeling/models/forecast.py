"""The encoder as a feature extractor for numeric series. Each channel is read alone, in patches, as in PatchTST."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput, can_return_tuple

from ...configuration.family_configs import TercetForecastConfig
from ...errors import TercetError
from ..backbone.stack import Stack
from ..losses.loss_terms import LossOutput, Term

_LEAST_SCALE = 0.05  # of a channel's deviation in training: what follows a flat stretch must not look infinite


class Regressors(NamedTuple):
    """All (batch, channels, …). The lags are (value - level) / scale."""

    lags: Tensor
    features: Tensor
    level: Tensor
    scale: Tensor

    def normalized(self, future_values: Tensor) -> Tensor:
        return (future_values.mT - self.level) / self.scale


@dataclass
class ForecastOutput(ModelOutput):
    """All (batch, horizon, channels), in the series' units: prediction = level + from_lags + from_features."""

    loss: Tensor | None = None
    prediction: Tensor | None = None
    level: Tensor | None = None
    from_lags: Tensor | None = None
    from_features: Tensor | None = None
    lags_alone: Tensor | None = None  # the prediction of a regression that has no features


class TercetForecastModel(Stack):
    """`head` learns with the stack. When training ends, a ridge regression takes its place, and fills `lags_head`."""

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
        """Of the last `context_length` values of (batch, time, channels). Each window is normalized by itself."""
        config, channels = self.config, len(self.config.channels or ())
        if past_values.ndim != 3 or past_values.shape[1] < config.context_length or past_values.shape[2] != channels:
            wanted = f"(batch, {config.context_length} or more, {channels})"
            raise TercetError(f"past_values must have the shape {wanted}, not {tuple(past_values.shape)}.")
        values = carried_forward(past_values[:, -config.context_length :].mT.float())
        least = _LEAST_SCALE * values.new_tensor(config.channel_deviations)[:, None]
        level, scale = values.mean(-1, keepdim=True), values.std(-1, keepdim=True, correction=0).hypot(least)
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
        """NaN marks a missing value. The loss is the squared error of the normalized values that are known."""
        lags, features, level, scale = given = self.regressors(past_values)
        with torch.autocast(lags.device.type, enabled=False):
            on_lags, on_features = self.head.weight.float().split([lags.shape[-1], features.shape[-1]], dim=1)
            parts = lags @ on_lags.T + self.head.bias, features @ on_features.T
        loss = None
        if future_values is not None:
            known = ~(targets := given.normalized(future_values)).isnan()
            term = Term(((parts[0] + parts[1])[known] - targets[known]).square().sum(), known.sum())
            loss = term.mean()
            if loss_only:
                return LossOutput(loss=loss, terms={"future_values": term})
        from_lags, from_features = (part * scale for part in parts)
        alone = level + scale * self.lags_head(lags.to(self.dtype))
        shown = level + from_lags + from_features, level.expand_as(alone), from_lags, from_features, alone
        return ForecastOutput(loss, *(values.mT for values in shown))


def carried_forward(values: Tensor) -> Tensor:
    """Along the last axis, a missing value becomes the last known one. Those before the first become the first."""
    known, places = ~values.isnan(), torch.arange(values.shape[-1], device=values.device)
    latest = (places * known).cummax(-1).values
    return values.gather(-1, latest.maximum(known.byte().argmax(-1, keepdim=True)))
