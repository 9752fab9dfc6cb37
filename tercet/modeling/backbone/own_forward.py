"""Lets a user's subclass write an ordinary `forward`, which gets `labels`, sees the logits and returns a mean loss.

Training loops ask for more. tercet's passes `loss_only`, and `Trainer` passes `num_items_in_batch`. A `forward` that
names one of the two gets it. For any other, the loss is weighted here, so what the subclass adds counts once a step.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ...errors import TercetError
from ..losses.loss_terms import IGNORE_INDEX, LossOutput, LossTerm, count_targets

_SHORTCUTS = ("label_positions", "sampled_ids", "sampled_offsets")  # of the loss that makes no logits
_LABELS = ("shift_labels", "labels", "start_positions", "future_values", "next_sentence_label")


def fit_for_training(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Return a `forward` that answers `loss_only` and `num_items_in_batch` by an ordinary call of this one."""
    parameters = inspect.signature(forward).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())

    def loss_alone(model: Any, args: tuple[Any, ...], batch: dict[str, Any]) -> LossOutput:
        name = next(name for name in _LABELS if name in batch)
        targets = (~batch[name].isnan()).sum() if name == "future_values" else count_targets(batch[name])
        if name == "shift_labels":
            batch.setdefault("labels", F.pad(batch[name][:, :-1], (1, 0), value=IGNORE_INDEX))
        refused = set() if takes_any else {"shift_labels", "smoothing"} - parameters.keys()
        if "smoothing" in refused and batch.get("smoothing"):
            message = f"{forward.__qualname__} gets no label smoothing. Let it take **kwargs, and pass them on."
            warnings.warn(message, stacklevel=1)
        output = forward(model, *args, **{key: batch[key] for key in batch if key not in (*_SHORTCUTS, *refused)})
        loss = output.get("loss") if isinstance(output, Mapping) else output[0] if isinstance(output, tuple) else output
        if not isinstance(loss, Tensor) or loss.ndim:
            raise TercetError(f"{forward.__qualname__} must return a loss, as one number, when it is given labels.")
        return LossOutput(loss=loss, terms={name.removeprefix("shift_"): LossTerm(loss * targets, targets)})

    @wraps(forward)
    def fitted(model: Any, *args: Any, **kwargs: Any) -> Any:
        if "loss_only" not in parameters and kwargs.pop("loss_only", False):
            return loss_alone(model, args, kwargs)
        labels = kwargs.get("shift_labels", kwargs.get("labels"))
        if "num_items_in_batch" in parameters or kwargs.get("num_items_in_batch") is None or labels is None:
            return forward(model, *args, **kwargs)
        if model.config.family == "gpt" and model.can_generate() and "shift_labels" not in kwargs:
            labels = labels[:, 1:]
        share = count_targets(labels) / kwargs.pop("num_items_in_batch")
        output = forward(model, *args, **kwargs)
        if isinstance(output, tuple):
            return (share * output[0], *output[1:])
        output["loss"] = share * output["loss"]
        return output

    return fitted
