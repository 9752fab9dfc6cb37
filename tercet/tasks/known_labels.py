"""Carries what a trained head knows of each label over to a head with more labels, fewer, or another order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..configuration.base_config import TercetConfig
from ..data.cells import OUTSIDE, plain_name

_LABEL_WEIGHTS = ("classifier.", "score.")
_TAG_PREFIXES = ("b-", "i-")
_OUTSIDE_GAIN = 2  # measured on WNUT-17 with one, two and three of a tagger's four types
# The types of CoNLL-2003, which published taggers find, with the other names that data gives them.
NAME_TYPES = {
    "PER": ("person", "persons", "people", "pers", "person_name"),
    "ORG": ("organization", "organisation", "company", "corporation"),
    "LOC": ("location", "place", "gpe", "geo"),
    "MISC": ("miscellaneous",),
}
_USUAL_TYPE = {name: usual for usual, names in NAME_TYPES.items() for name in (usual.lower(), *names)}


def label_fields(names: Sequence[str]) -> dict[str, Any]:
    """Return the config fields for a head with these labels."""
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}


def label_names_of(config: TercetConfig) -> list[str]:
    """Return a model's labels in the order of their numbers."""
    return [name for _, name in sorted(config.id2label.items())]


def usual_type(entity_type: str) -> str:
    """Return the name of an entity type in `NAME_TYPES`, such as PER for `person`. Any other type keeps its name."""
    return _USUAL_TYPE.get(plain_name(entity_type), entity_type)


def _meaning(label: str) -> str:
    """Spell alike the labels that mean the same, such as `B-person` and `B-PER`."""
    is_tag = label.casefold().startswith(_TAG_PREFIXES)
    return (label[:2] + usual_type(label[2:]) if is_tag else label).casefold()


def knows_all(old: TercetConfig, new: TercetConfig) -> bool:
    """Return whether the head of `old` has a row for each label of `new`."""
    return set(map(_meaning, new.id2label.values())) <= set(map(_meaning, old.id2label.values()))


def knows_most(known: Iterable[str], wanted: Iterable[str]) -> bool:
    """Return whether at least half of the wanted labels are known. With fewer, the labels are of another task."""
    known_names = set(map(_meaning, known))
    are_known = [_meaning(name) in known_names for name in wanted]
    return 2 * sum(are_known) >= len(are_known)


def label_rows(weights: Mapping[str, Tensor], old: TercetConfig, new: TercetConfig) -> dict[str, Tensor]:
    """Return the head's weights with one row for each label of `new`, or nothing if its labels are of another task.

    A label that `old` lacks gets the mean of the other rows, so the new head chooses the labels that the old one did.
    The tag O takes over the entity types that `new` lacks, so that a tagger does not give their entities another type.
    """
    if old.id2label == new.id2label or not knows_most(old.id2label.values(), new.id2label.values()):
        return {}
    names = label_names_of(new)
    by_meaning = {_meaning(name): row for row, name in old.id2label.items()}
    by_name = {name.casefold(): row for row, name in old.id2label.items()}
    rows = [by_name.get(name.casefold(), by_meaning.get(_meaning(name), -1)) for name in names]
    tags = {row for row, name in old.id2label.items() if name.casefold().startswith(_TAG_PREFIXES)}
    kept, dropped = sorted(tags.intersection(rows)), sorted(tags.difference(rows))

    def new_rows(weight: Tensor) -> Tensor:
        chosen = torch.cat([weight, weight.mean(0, keepdim=True)])[rows]
        if kept and dropped and OUTSIDE in names:  # near the largest logit of O and the dropped tags, but linear
            chosen[names.index(OUTSIDE)] += _OUTSIDE_GAIN * (weight[dropped].mean(0) - weight[kept].mean(0))
        return chosen

    return {name: new_rows(weight) for name, weight in weights.items() if name.startswith(_LABEL_WEIGHTS)}
