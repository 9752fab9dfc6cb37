"""Collects the functions that give each task's scores."""

from .label_metrics import class_scores, entity_scores, regression_scores
from .language_metrics import likelihood_scores, masked_scores
from .text_metrics import answer_scores, text_scores

__all__ = [
    "answer_scores",
    "class_scores",
    "entity_scores",
    "likelihood_scores",
    "masked_scores",
    "regression_scores",
    "text_scores",
]
