"""Carries what a trained head knows of each label over to a head with more labels, fewer, or another order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..configuration.base_config import TercetConfig

_LABEL_WEIGHTS = ("classifier.", "score.")


def label_fields(names: Sequence[str]) -> dict[str, Any]:
    """Return the config fields for a head with these labels."""
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}


def label_names_of(config: TercetConfig) -> list[str]:
    """Return a model's labels in the order of their numbers."""
    return [name for _, name in sorted(config.id2label.items())]


def knows_most(known: Iterable[str], wanted: Iterable[str]) -> bool:
    """Return whether at least half of the wanted labels are known. With fewer, the labels are of another task."""
    known_names = {name.casefold() for name in known}
    are_known = [name.casefold() in known_names for name in wanted]
    return 2 * sum(are_known) >= len(are_known)


def label_rows(weights: Mapping[str, Tensor], old: TercetConfig, new: TercetConfig) -> dict[str, Tensor]:
    """Return the head's weights with one row for each label of `new`, or nothing if its labels are of another task.

    A label that `old` lacks gets the mean of the other rows, so the new head chooses the labels that the old one did.
    """
    if old.id2label == new.id2label or not knows_most(old.id2label.values(), new.id2label.values()):
        return {}
    row_of = {name.casefold(): row for row, name in old.id2label.items()}
    rows = [row_of.get(name.casefold(), -1) for name in label_names_of(new)]
    return {
        name: torch.cat([weight, weight.mean(0, keepdim=True)])[rows]
        for name, weight in weights.items()
        if name.startswith(_LABEL_WEIGHTS)
    }
