"""Turns the labels as a file writes them into the names of a model's labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ...data.cells import LIST_SEPARATOR, as_number
from ...data.formats.fasttext import LABEL_PREFIX
from ...data.tables.columns import are_joined_categories
from ...errors import TercetError
from .reader import DECIMAL_COMMA, Label, Labelled

# A Chinese keyboard types these forms of ASCII. NFKC would also merge labels that differ, such as `m²` and `m2`.
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


def guess_problem_type(labels: Sequence[Label]) -> str:
    """Take lists for several labels, and numbers for classes unless some of them have a fraction."""
    texts = [label for label in labels if isinstance(label, str)]
    if len(texts) < len(labels):
        return MULTI_LABEL
    numbers = list(map(as_number, texts))
    if None not in numbers:
        return REGRESSION if any(number % 1 for number in numbers if number) else SINGLE_LABEL
    if all(map(DECIMAL_COMMA.fullmatch, texts)):
        example = next(text for text in texts if "," in text)
        raise TercetError(
            f"The label {example} may be a number with a decimal comma, or two labels. "
            f"Pass --problem_type {REGRESSION} or --problem_type {MULTI_LABEL}."
        )
    return MULTI_LABEL if are_joined_categories(texts) else SINGLE_LABEL


def split_label(label: Label, problem_type: str) -> Sequence[str]:
    if not isinstance(label, str):
        return label
    return list(filter(None, map(str.strip, LIST_SEPARATOR.split(label)))) if problem_type == MULTI_LABEL else [label]


def labels_of(record: Labelled, problem_type: str) -> Sequence[str]:
    names = split_label(record.label, problem_type)
    if problem_type == SINGLE_LABEL and len(names) != 1:
        raise TercetError(f"{record.where}: {len(names)} labels, where {SINGLE_LABEL} takes one.")
    return names


def value_of(record: Labelled) -> float:
    """Return the target of a regression."""
    label = record.label
    value = as_number(label.replace(",", ".") if isinstance(label, str) and DECIMAL_COMMA.fullmatch(label) else label)
    if value is None:
        raise TercetError(f"{record.where}: {label!r} is not a number, which regression needs.")
    return value


@lru_cache(maxsize=2**16)
def label_key(name: str) -> str:
    """Return what all spellings of a label share: `Good` and `good`, or `1`, `1.0` and a full-width `１`."""
    plain = name.removeprefix(LABEL_PREFIX).translate(_FULL_WIDTH_TO_ASCII).casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", "".join(plain.split()))


@lru_cache(maxsize=2**16)
def stratum_of(label: Label) -> str | None:
    """Return the class that a label names. A list of labels and a number with a fraction name none."""
    return label_key(label) if isinstance(label, str) and not (as_number(label) or 0) % 1 else None


def merge_spellings(counts: Counter[str]) -> dict[str, str]:
    """Return the name for each spelling: the most common spelling of its label, or of a number the shortest."""
    names: dict[str, str] = {}
    for name in sorted(
        counts, key=lambda name: (name != label_key(name) or as_number(name) is None, -counts[name], name)
    ):
        names.setdefault(label_key(name), name)
    return {spelling: names[label_key(spelling)] for spelling in counts}


def sort_labels(names: Iterable[str]) -> list[str]:
    """Return the different labels: numbers first, by value, and then the others in alphabetical order."""
    return sorted(set(names), key=lambda name: (as_number(name) is None, as_number(name) or 0, name))
