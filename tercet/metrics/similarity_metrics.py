"""Scores the similarities that a model, or a baseline, gives to texts."""

from collections.abc import Sequence

import numpy as np

from .label_metrics import regression_scores


def correlation_scores(similarities: Sequence[float], scores: Sequence[float]) -> dict[str, float]:
    """Compute Spearman's and Pearson's correlation. If one side is constant, both are 0."""
    return {
        "spearman": regression_scores(_ranks(similarities), _ranks(scores))["pearson"],
        "pearson": regression_scores(similarities, scores)["pearson"],
    }


def _ranks(values: Sequence[float]) -> list[float]:
    """Rank the values from 1. Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[inverse].tolist()


def first_match_rank(similarities: np.ndarray, is_match: np.ndarray) -> int:
    """Return the rank, from 1, of a query's best match among the candidates. A tie counts against the match."""
    return 1 + int(np.count_nonzero(~(similarities[~is_match] < similarities[is_match].max())))


def retrieval_scores(ranks: Sequence[int]) -> dict[str, float]:
    """Compute the share of queries whose first result is a match, and the mean reciprocal rank of the first match."""
    return {"recall_at_1": float(np.mean(np.equal(ranks, 1))), "mrr": float(np.mean(np.reciprocal(ranks, dtype=float)))}
