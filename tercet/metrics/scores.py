"""The figures that each task reports. `evaluate` is slow to import, so it is loaded only when one is computed."""

from collections.abc import Sequence
from typing import Any

Scores = dict[str, Any]


def text_scores(outputs: Sequence[str], targets: Sequence[str], rouge: bool = False) -> Scores:
    from .text_metrics import Bleu, Chrf, ExactMatch, Rouge

    metrics = (Bleu, Chrf, ExactMatch, Rouge) if rouge else (Bleu, Chrf, ExactMatch)
    return {name: value for metric in metrics for name, value in metric.of(outputs, targets).items()}


def likelihood_scores(loss: float, tokens: int = 1, size: int | None = None) -> Scores:
    """From the mean loss over `tokens`, which spell `size` bytes."""
    from .language_metrics import BitsPerByte, Perplexity

    nats = [loss * tokens]
    return Perplexity.of(nats, [tokens]) | (BitsPerByte.of(nats, [size]) if size else {})


def masked_scores(loss: float, guesses: Sequence[int], answers: Sequence[int]) -> Scores:
    from .language_metrics import MaskedAccuracy

    return {"masked_loss": loss} | likelihood_scores(loss) | MaskedAccuracy.of(guesses, answers) if answers else {}


def class_scores(predicted: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> Scores:
    from .label_metrics import Classes

    return Classes.of(predicted, true)


def regression_scores(predicted: Sequence[float], true: Sequence[float]) -> Scores:
    from .label_metrics import Regression

    return Regression.of(predicted, true)


def entity_scores(predicted: Sequence[Sequence[str]], true: Sequence[Sequence[str]]) -> Scores:
    from .label_metrics import Entities

    return Entities.of(predicted, true)


def answer_scores(predicted: Sequence[str], accepted: Sequence[Sequence[str]]) -> Scores:
    from .text_metrics import Answers

    return Answers.of(predicted, accepted)
