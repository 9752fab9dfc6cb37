"""Measures how far rounded weights move a model's predictions, and refuses a model that they move too far."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ..errors import TercetError
from ..utils.logging import logger

# Usual models move by up to 2%, or 6% if they write text. At 14%, distilgpt2 in CTranslate2's int8 writes nonsense.
MAX_MOVEMENT = 0.05
MAX_TOKEN_MOVEMENT = 0.10  # for a model that writes text. Its probability is spread over many tokens that would do.


@dataclass(frozen=True)
class Movement:
    """Holds the mean change of the predictions on a sample. 0 is no change, and 1 is an unrelated prediction."""

    mean: float
    limit: float
    details: str  # for the user, as a clause

    @classmethod
    def of(cls, changes: Tensor, limit: float, details: str) -> Self:
        """Average the change of each prediction but the largest, since any rounding can tip one close decision."""
        counted = changes.sort().values[:-1] if len(changes) > 1 and changes.isfinite().all() else changes
        return cls(float(counted.mean()) if len(counted) else 0.0, limit, details)

    @property
    def is_small(self) -> bool:
        return self.mean <= self.limit  # false for NaN

    def __str__(self) -> str:
        return f"{self.details}. On average a prediction moves by {self.mean:.1%}, and the limit is {self.limit:.0%}"


def total_variation(before: Tensor, after: Tensor) -> Tensor:
    """Return the share of the probability that has moved, ½ Σ |p - q|, for distributions along the last axis."""
    return (before - after).abs().sum(-1) / 2


def accept_or_refuse(movement: Movement, number_format: str) -> None:
    """Report the movement, or raise a `TercetError` if it is too large."""
    if movement.is_small:
        logger.info(f"With weights in {number_format}, {movement}.")
        return
    cure = "Convert it for another target." if number_format == "f16" else "Leave out --quantization."
    raise TercetError(
        f"Rounding to {number_format} changes this model too much, so it was not converted: {movement}. {cure}"
    )
