"""Scores labels, numbers, entities and similarities, and breaks a model's result down by label."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import StatisticsError, correlation, fmean
from typing import Any, NamedTuple

import numpy as np

NOTHING = "(none)"  # in the confusion matrix: where a label was missed, or given without cause
_RESAMPLINGS = 400
_CURVE_POINTS = 50
_MAX_CONFUSION_LABELS = 200
_CLEAR_GAIN = 1.645  # in standard errors

Marks = Mapping[Hashable, str]  # labels, by what they are attached to: the text itself, or a span of it


class Judgement(NamedTuple):
    """What a model made of one example."""

    text: str
    true: Marks
    predicted: Marks
    confidence: float


def is_clear_gain(gains: np.ndarray) -> bool:
    """Return whether one model's gains over another, one for each example, are more than chance could explain."""
    return bool(gains.sum() > _CLEAR_GAIN * gains.std() * len(gains) ** 0.5)


def class_scores(predicted: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> dict[str, float]:
    """Compute accuracy and macro F1 from each text's classes. A text is right only if all its classes are right."""
    pairs = [(set(prediction), set(reference)) for prediction, reference in zip(predicted, true, strict=True)]
    true_positives = Counter(label for prediction, reference in pairs for label in prediction & reference)
    occurrences = Counter(label for pair in pairs for labels in pair for label in labels)
    return {
        "accuracy": fmean(prediction == reference for prediction, reference in pairs),
        "f1": fmean([2 * true_positives[label] / count for label, count in occurrences.items()] or [0]),
    }


def regression_scores(predicted: Sequence[float], true: Sequence[float]) -> dict[str, float]:
    """Compute the mean squared error, the mean absolute error and Pearson's r. If one side is constant, r is 0."""
    errors = [float(prediction) - float(reference) for prediction, reference in zip(predicted, true, strict=True)]
    mse = fmean(error**2 for error in errors)
    return {"mse": mse, "mae": fmean(map(abs, errors)), "pearson": _correlation(predicted, true)}


def entity_scores(predicted: Sequence[Sequence[str]], true: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute seqeval's precision, recall and F1. An entity is right if its type, its start and its end are right."""
    from seqeval import metrics  # imports scikit-learn, which is slow to load

    predictions = list(map(list, predicted))  # seqeval accepts only lists
    references = list(map(list, true))
    functions = {"precision": metrics.precision_score, "recall": metrics.recall_score, "f1": metrics.f1_score}
    return {name: float(score(references, predictions, zero_division=0)) for name, score in functions.items()}


def label_pairs(judgement: Judgement) -> list[tuple[str, str]]:
    """Return the true and the predicted label of each place that has either."""
    true, predicted = judgement.true, judgement.predicted
    return [(true.get(place, NOTHING), predicted.get(place, NOTHING)) for place in {**true, **predicted}]


def accuracy_by_share(scores: np.ndarray, is_right: np.ndarray) -> list[tuple[float, float, float]]:
    """For falling thresholds, return the share of rows that reach the threshold, their accuracy, and the threshold."""
    thresholds = np.unique(np.quantile(scores, np.linspace(0, 0.98, _CURVE_POINTS), method="lower"))[::-1]
    return [(float(np.mean(scores >= low)), float(is_right[scores >= low].mean()), float(low)) for low in thresholds]


def break_down(judgements: Sequence[Judgement], average: str) -> dict[str, Any]:
    """Return `per_label`, `confusion` and `interval`. `average` is how F1 is averaged: "macro" or "micro"."""
    pairs = [(row, *pair) for row, one in enumerate(judgements) for pair in label_pairs(one)]
    labels = sorted({label for _, *both in pairs for label in both} - {NOTHING})
    hits = [(row, true) for row, true, predicted in pairs if true == predicted]
    marks = hits, [(row, true) for row, true, _ in pairs], [(row, predicted) for row, _, predicted in pairs]
    counts = [_count_matrix(own, len(judgements), labels) for own in marks]
    right, true, predicted = (np.ones(len(judgements)) @ matrix for matrix in counts)
    per_label = {
        label: {
            "precision": float(right[index] / max(1, predicted[index])),
            "recall": float(right[index] / max(1, true[index])),
            "f1": float(2 * right[index] / (true[index] + predicted[index])),
            "support": int(true[index]),
        }
        for index, label in enumerate(labels)
    }
    is_right = np.array([one.true == one.predicted for one in judgements])
    return {
        "per_label": per_label,
        "confusion": _confusion(Counter((true, predicted) for _, true, predicted in pairs), labels),
        "interval": _intervals(counts, is_right, average),
    }


def _count_matrix(marks: Sequence[tuple[int, str]], examples: int, labels: Sequence[str]) -> Any:
    """Count each label in each example, as a sparse matrix (examples, labels)."""
    from scipy.sparse import coo_array

    columns = {label: column for column, label in enumerate(labels)}
    places = np.array([(row, columns[label]) for row, label in marks if label != NOTHING], int).reshape(-1, 2)
    return coo_array((np.ones(len(places)), tuple(places.T)), shape=(examples, len(labels))).tocsr()


def _confusion(counts: Counter[tuple[str, str]], labels: Sequence[str]) -> dict[str, Any] | None:
    """Return the matrix with a row for each true label. With very many labels there is none."""
    if len(labels) > _MAX_CONFUSION_LABELS:
        return None
    names = [*labels, *([NOTHING] if any(NOTHING in pair for pair in counts) else [])]
    return {"labels": names, "matrix": [[counts[true, predicted] for predicted in names] for true in names]}


def _intervals(counts: Sequence[Any], is_right: np.ndarray, average: str) -> dict[str, list[float]]:
    """Compute 95% intervals: F1's by the bootstrap over examples, and the accuracy's by Wilson's formula."""
    examples = len(is_right)
    generator = np.random.default_rng(0)
    scores = []
    for _ in range(_RESAMPLINGS):
        weights = np.bincount(generator.integers(examples, size=examples), minlength=examples)
        right, true, predicted = (weights @ matrix for matrix in counts)
        total = true + predicted
        if average == "micro" or not total.any():
            scores.append(2 * right.sum() / max(1, total.sum()))
        else:
            scores.append(np.mean(2 * right[total > 0] / total[total > 0]))
    intervals = {"f1": np.quantile(scores, [0.025, 0.975]).tolist()}
    return intervals | ({"accuracy": wilson_interval(is_right.mean(), examples)} if average == "macro" else {})


def wilson_interval(share: float, examples: int, z: float = 1.96) -> list[float]:
    centre = share + z**2 / (2 * examples)
    radius = z * np.sqrt(share * (1 - share) / examples + z**2 / (4 * examples**2))
    return [float(np.clip(bound / (1 + z**2 / examples), 0, 1)) for bound in (centre - radius, centre + radius)]


def correlation_scores(similarities: Sequence[float], scores: Sequence[float]) -> dict[str, float]:
    """Compute Spearman's and Pearson's correlation. If one side is constant, both are 0."""
    from scipy.stats import rankdata  # slow to load

    spearman = _correlation(rankdata(similarities), rankdata(scores))
    return {"spearman": spearman, "pearson": _correlation(similarities, scores)}


def _correlation(first: Sequence[float], second: Sequence[float]) -> float:
    try:
        return correlation(list(map(float, first)), list(map(float, second)))
    except StatisticsError:
        return 0.0


def first_match_rank(similarities: np.ndarray, is_match: np.ndarray) -> int:
    """Return the rank, from 1, of a query's best match among the candidates. A tie counts against the match."""
    return 1 + int(np.count_nonzero(~(similarities[~is_match] < similarities[is_match].max())))


def retrieval_scores(ranks: Sequence[int]) -> dict[str, float]:
    """Compute the share of queries whose first result is a match, and the mean reciprocal rank of the first match."""
    return {"recall_at_1": float(np.mean(np.equal(ranks, 1))), "mrr": float(np.mean(np.reciprocal(ranks, dtype=float)))}


def tfidf_vectorizer() -> Any:
    """Return scikit-learn's vectorizer for character 1- to 3-grams. They need no word boundaries, so Chinese works."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to load

    return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
