"""Says from a run's measurements how sure a prediction is, and from which confidence it needs no review."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...configuration.heads import MULTI_LABEL
from ...data.batching.ragged import Ragged
from .familiarity import UsualTexts, Wording
from .logits import probabilities_of

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

DEFAULT_ACCURACY = 0.95
_TOLERATED_ERRORS = 1.2  # times the wanted share of errors: at 0.95, the interval must not reach below 0.94
_Z = 1.96  # of a 95% interval


@dataclass(frozen=True)
class Trust:
    """What a run has measured on held-out rows. These arrays are saved with the model."""

    known_wording: np.ndarray
    novelty: np.ndarray
    centroids: np.ndarray | None = None  # None without an encoder's vectors
    distances: np.ndarray | None = None
    outcomes: np.ndarray | None = None  # (rows, 2): the confidence, and whether the row was right. None in regression.
    fast_outcomes: np.ndarray | None = None  # the same under --fast. None without both an encoder and an n-gram part.
    fast: np.ndarray | None = None  # the confidence from which the n-gram part answers, and the share of such rows

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**{one.name: arrays[one.name] for one in fields(cls) if one.name in arrays})

    @property
    def usual(self) -> UsualTexts:
        return UsualTexts(self.novelty, self.distances)

    def fast_cost(self) -> dict[str, Any]:
        assert self.fast is not None and self.outcomes is not None and self.fast_outcomes is not None
        values = self.fast[1], self.fast_outcomes[:, 1].mean(), self.outcomes[:, 1].mean()
        return dict(zip(("share", "accuracy", "full_accuracy"), map(float, values), strict=True))


def wording_of(ids: Ragged, tokenizer: "PreTrainedTokenizerBase") -> Wording:
    return Wording.of(ids, set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})


def chosen_labels(logits: np.ndarray, problem_type: str) -> np.ndarray:
    """Return whether each label is predicted: (rows, labels)."""
    return logits > 0 if problem_type == MULTI_LABEL else logits.argmax(1)[:, None] == np.arange(logits.shape[1])


def confidence(logits: np.ndarray, problem_type: str, chosen: np.ndarray | None = None) -> np.ndarray:
    """Return the probability that each row's `chosen` labels are all right. Default: the predicted labels."""
    chosen = chosen_labels(logits, problem_type) if chosen is None else chosen
    logits = logits.astype(np.float64)
    if problem_type == MULTI_LABEL:
        return probabilities_of(np.where(chosen, logits, -logits), problem_type).prod(1)
    return (probabilities_of(logits, problem_type) * chosen).sum(1)


def review_at(outcomes: np.ndarray, accuracy: float) -> dict[str, Any]:
    """Find the lowest confidence from which the held-out rows show `accuracy`, with the share of the rows that pass.

    A few rows can reach any accuracy by luck. So the lower end of its Wilson interval must come close to it too.
    """
    scores, are_right = outcomes[np.argsort(-outcomes[:, 0], kind="stable")].T
    rows = np.arange(1, len(scores) + 1)
    reached = are_right.cumsum() / rows
    margin = _Z * np.sqrt(reached * (1 - reached) / rows + (_Z / rows / 2) ** 2)
    lowest = (reached + _Z**2 / rows / 2 - margin) / (1 + _Z**2 / rows)
    is_shown = (reached >= accuracy) & (1 - lowest <= _TOLERATED_ERRORS * (1 - accuracy))
    ends = np.flatnonzero(is_shown & (scores > np.append(scores[1:], 0)))  # equal scores pass together, and 0 never
    if not len(ends):
        return {"target_accuracy": accuracy, "threshold": None, "share": 0.0, "accuracy": None}
    values = scores[ends[-1]], rows[ends[-1]] / len(rows), reached[ends[-1]]
    return {"target_accuracy": accuracy} | dict(
        zip(("threshold", "share", "accuracy"), map(float, values), strict=True)
    )


def describe_review(outcomes: np.ndarray, accuracy: float) -> str:
    """Say what share of the rows needs no review or, if there is none, why."""
    wanted, rows = f"{100 * accuracy:g}%", len(outcomes)
    if share := review_at(outcomes, accuracy)["share"]:
        return f"At a target accuracy of {wanted}, {share:.0%} of the held-out rows need no review."
    cause = f"With {rows:,} held-out rows, there are too few labels to promise an accuracy of {wanted}"
    if review_at(np.ones((rows // 4, 2)), accuracy)["share"]:
        cause = f"Even the surest of the {rows:,} held-out rows do not show an accuracy of {wanted}"
    return f"{cause}, so every row needs review. Label more rows, or lower predict's --target_accuracy."


def describe_fast(cost: dict[str, Any]) -> str:
    return (
        f"With --fast, the n-gram part answers {cost['share']:.0%} of the held-out rows, "
        f"and their accuracy is {cost['accuracy']:.3f} in place of {cost['full_accuracy']:.3f}."
    )
