"""Metrics of language models."""

import math
from statistics import fmean

from .local_metric import INTEGER, NUMBER, LocalMetric


class Perplexity(LocalMetric):
    """e to the mean loss. A prediction is the nats that a text cost; its reference, the number of its tokens."""

    types = (NUMBER, INTEGER)

    def _compute(self, predictions: list[float], references: list[int]) -> dict[str, float]:
        return {"perplexity": math.exp(min(700, sum(predictions) / sum(references)))}  # beyond that a float overflows


class BitsPerByte(LocalMetric):
    """Compares models across tokenizers. A prediction is the nats that a text cost; its reference, its UTF-8 size."""

    types = (NUMBER, INTEGER)

    def _compute(self, predictions: list[float], references: list[int]) -> dict[str, float]:
        return {"bits_per_byte": sum(predictions) / math.log(2) / sum(references)}


class MaskedAccuracy(LocalMetric):
    """The share of the chosen tokens that were guessed right."""

    types = (INTEGER, INTEGER)

    def _compute(self, predictions: list[int], references: list[int]) -> dict[str, float]:
        return {"accuracy": fmean(map(int.__eq__, predictions, references))}
