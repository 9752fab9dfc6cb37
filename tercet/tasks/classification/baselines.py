"""The simple methods that a classifier should beat. Each gives numbers that can be scored as a model's logits are."""

import warnings
from collections.abc import Sequence

import numpy as np

from ...configuration.heads import REGRESSION, SINGLE_LABEL
from ...metrics.label_metrics import tfidf_vectorizer

MAX_CHARACTERS = 1_500_000  # of training text, which take TF-IDF about five seconds

Split = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and the rows to predict


def baseline_logits(
    texts: Sequence[str], targets: np.ndarray, splits: Sequence[Split], problem_type: str
) -> dict[str, np.ndarray]:
    """Predict the rows of each split from its other rows. `targets` is (rows, labels), with 0 and 1 for classes."""
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    constant = np.zeros(targets.shape)
    linear = np.full(targets.shape, -1.0)
    for seen, unseen in splits:
        means = targets[seen].mean(0)
        constant[unseen] = means if problem_type == REGRESSION else means - 0.5
        vectorizer = tfidf_vectorizer()
        features = vectorizer.fit_transform([texts[row] for row in seen])
        new_features = vectorizer.transform([texts[row] for row in unseen])
        if problem_type == REGRESSION:
            linear[unseen, 0] = Ridge().fit(features, targets[seen, 0]).predict(new_features)
            continue
        for label, share in enumerate(means):
            if 0 < share < 1:
                weights = "balanced" if len(means) == 2 or problem_type != SINGLE_LABEL else None
                with warnings.catch_warnings(action="ignore"):  # of slow convergence
                    machine = LinearSVC(class_weight=weights, random_state=0).fit(features, targets[seen, label])
                linear[unseen, label] = machine.decision_function(new_features)
            else:
                linear[unseen, label] = 1e3 if share else -1e3
    return {"mean" if problem_type == REGRESSION else "majority": constant, "tfidf": linear}
