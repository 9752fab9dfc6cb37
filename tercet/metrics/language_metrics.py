"""Scores language models."""

import math
from collections.abc import Sequence
from statistics import fmean

_MAX_EXPONENT = 700  # e to a much larger power overflows a float


def perplexity(nats: Sequence[float], tokens: Sequence[int]) -> dict[str, float]:
    """Compute e to the mean loss, from each text's summed loss in nats and its number of tokens."""
    return {"perplexity": math.exp(min(_MAX_EXPONENT, sum(nats) / sum(tokens)))}


def bits_per_byte(nats: Sequence[float], sizes: Sequence[int]) -> dict[str, float]:
    """Compute the loss per UTF-8 byte, from each text's summed loss and size. It does not depend on the tokenizer."""
    return {"bits_per_byte": sum(nats) / math.log(2) / sum(sizes)}


def token_accuracy(predicted: Sequence[int], true: Sequence[int]) -> dict[str, float]:
    """Compute the share of tokens that were predicted right."""
    return {"accuracy": fmean(prediction == reference for prediction, reference in zip(predicted, true, strict=True))}


def likelihood_scores(loss: float, tokens: int = 1, size: int | None = None) -> dict[str, float]:
    """Compute perplexity from the mean loss over `tokens`. With their `size` in bytes, also compute bits per byte."""
    nats = [float(loss * tokens)]
    scores = perplexity(nats, [int(tokens)])
    return scores | bits_per_byte(nats, [int(size)]) if size else scores


def masked_scores(loss: float, guesses: Sequence[int], answers: Sequence[int]) -> dict[str, float]:
    """Compute loss, perplexity and accuracy on the masked tokens. Without a masked token there are no scores."""
    if not answers:
        return {}
    return {"masked_loss": loss} | likelihood_scores(loss) | token_accuracy(guesses, answers)
