"""Scores classifiers, regressors and taggers."""

from collections import Counter
from collections.abc import Sequence
from statistics import StatisticsError, correlation, fmean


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
    predicted = list(map(float, predicted))
    true = list(map(float, true))
    errors = [prediction - reference for prediction, reference in zip(predicted, true, strict=True)]
    try:
        pearson = correlation(predicted, true)
    except StatisticsError:
        pearson = 0.0
    return {"mse": fmean(error**2 for error in errors), "mae": fmean(map(abs, errors)), "pearson": pearson}


def entity_scores(predicted: Sequence[Sequence[str]], true: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute seqeval's precision, recall and F1. An entity is right if its type, its start and its end are right."""
    from seqeval import metrics  # imports scikit-learn, which is slow to load

    predictions = list(map(list, predicted))  # seqeval accepts only lists
    references = list(map(list, true))
    functions = {"precision": metrics.precision_score, "recall": metrics.recall_score, "f1": metrics.f1_score}
    return {name: float(score(references, predictions, zero_division=0)) for name, score in functions.items()}
