"""Metrics of classifiers and taggers."""

from collections import Counter
from statistics import StatisticsError, correlation, fmean

import datasets

from .local_metric import INTEGER, NUMBER, TEXT, LocalMetric


class Classes(LocalMetric):
    """Accuracy and macro F1, of the classes given to each text. With several, a text is right only if all are."""

    types = (datasets.List(INTEGER), datasets.List(INTEGER))

    def _compute(self, predictions: list[list[int]], references: list[list[int]]) -> dict[str, float]:
        pairs = [(set(ours), set(theirs)) for ours, theirs in zip(predictions, references, strict=True)]
        hits = Counter(label for ours, theirs in pairs for label in ours & theirs)
        mentions = Counter(label for pair in pairs for labels in pair for label in labels)
        return {
            "accuracy": fmean(ours == theirs for ours, theirs in pairs),
            "f1": fmean([2 * hits[label] / count for label, count in mentions.items()] or [0]),
        }


class Regression(LocalMetric):
    """Mean squared error, mean absolute error, and Pearson's r, which is 0 for a constant."""

    types = (NUMBER, NUMBER)

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, float]:
        errors = [ours - theirs for ours, theirs in zip(predictions, references, strict=True)]
        try:
            pearson = correlation(predictions, references)
        except StatisticsError:
            pearson = 0.0
        return {"mse": fmean(error**2 for error in errors), "mae": fmean(map(abs, errors)), "pearson": pearson}


class Entities(LocalMetric):
    """`seqeval`'s precision, recall and F1: an entity counts if its type and both its ends are right."""

    types = (datasets.List(TEXT), datasets.List(TEXT))

    def _compute(self, predictions: list[list[str]], references: list[list[str]]) -> dict[str, float]:
        from seqeval import metrics  # brings scikit-learn, which is slow to import

        functions = {"precision": metrics.precision_score, "recall": metrics.recall_score, "f1": metrics.f1_score}
        return {name: float(score(references, predictions, zero_division=0)) for name, score in functions.items()}
