"""Turns the labels as a file writes them into the names of a model's labels."""

from collections.abc import Sequence

from ...configuration.heads import MULTI_LABEL, SINGLE_LABEL
from ...errors import TercetError
from .reader import Labelled


def labels_of(record: Labelled, problem_type: str) -> Sequence[str]:
    if isinstance(record.label, str) and problem_type == MULTI_LABEL:
        return [name.strip() for name in record.label.split(",") if name.strip()]
    if isinstance(record.label, str):
        return [record.label]
    if problem_type == SINGLE_LABEL and len(record.label) != 1:
        raise TercetError(f"{record.where}: {len(record.label)} labels, where {SINGLE_LABEL} takes one.")
    return record.label
