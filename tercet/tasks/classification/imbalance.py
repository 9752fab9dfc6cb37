"""Moves a classifier's thresholds, so that rare labels are predicted too (logit adjustment, Menon et al. 2021)."""

from collections.abc import Callable

import numpy as np

_MIN_RATIO = 3  # of the most common label to the rarest, or of a label's absence to its presence
_STRENGTHS = (0.5, 0.75, 0.25, 1.0, 0.0)  # a tie takes the first


def choose_shift(counts: np.ndarray, examples: int | None, score: Callable[[np.ndarray], float]) -> np.ndarray | None:
    """Return what to add to each label's logit, or None if the labels are balanced.

    Args:
        counts: How many training examples have each label.
        examples: The number of training examples, if one can have several labels.
        score: Gives the macro F1 under a shift.
    """
    odds = (counts + 1) / ((counts.max() if examples is None else examples - counts) + 1)
    if odds.min() * _MIN_RATIO > 1:
        return None
    return max((-strength * np.log(odds) for strength in _STRENGTHS), key=score)
