"""Counts n-grams, and fits one linear model for each label. The baselines and the n-gram part both use this."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ...configuration.heads import REGRESSION, SINGLE_LABEL
from ...modeling.backbone.ngram_part import NO_KEY, ORDERS, ngram_keys

BREAK = -1  # in a sequence of symbols: no n-gram reaches over it
_MAX_EXACT_WORK = 1_500_000  # rows × labels. Beyond it, a rare label is set against a sample of the other rows.
_NEAREST_ROWS = 400
_RANDOM_ROWS = 400
_TELLING_FEATURES = 100
_LEAST_PROBABILITY = 0.01  # of a teacher's, that counts
_NEVER = -1e3  # the margin of a label that no row has


class Counts(NamedTuple):
    matrix: sparse.csr_array  # (sequences, n-grams)
    keys: np.ndarray  # sorted
    orders: np.ndarray  # the length of each n-gram


def count_ngrams(sequences: Sequence[np.ndarray], orders: int = ORDERS) -> Counts:
    """Count the n-grams of sequences of token ids or code points, by the keys that the n-gram part gives them."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    symbols = torch.from_numpy(np.insert(np.concatenate(sequences).astype(np.int64), lengths.cumsum(), BREAK))[None]
    keys = ngram_keys(symbols, symbols != BREAK, orders)[0].int().numpy()
    exists = keys != NO_KEY
    distinct, columns = np.unique(keys[exists], return_inverse=True)
    order_of = np.zeros(len(distinct), np.int8)
    order_of[columns] = np.broadcast_to(np.arange(1, orders + 1, dtype=np.int8), keys.shape)[exists]
    starts = np.append(0, exists.sum(1).cumsum()[(lengths + 1).cumsum() - 1]).astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(columns)), columns.astype(np.int32), starts), (len(lengths), len(distinct)))
    matrix.sum_duplicates()
    return Counts(matrix, distinct, order_of)


def code_points(text: str) -> np.ndarray:
    """Return the text's characters as numbers. A line break becomes a `BREAK`."""
    points = np.frombuffer(text.encode("utf-32-le", "replace"), np.int32)
    return np.where(points == ord("\n"), BREAK, points)


def rows_with_each(features: sparse.csr_array) -> np.ndarray:
    """Return the number of rows that have each feature."""
    return np.bincount(features.indices, minlength=features.shape[1])


def inverse_frequencies(features: sparse.csr_array) -> np.ndarray:
    """Return each feature's smoothed idf, or 0 if no row has the feature."""
    rows = rows_with_each(features)
    return (np.log((1 + features.shape[0]) / (1 + rows)) + 1) * (rows > 0)


def scaled(features: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply each column by its factor."""
    values = features.data * factors[features.indices]
    return sparse.csr_array((values, features.indices.astype("i4"), features.indptr.astype("i4")), features.shape)


def fit_each_label(
    features: sparse.csr_array, targets: sparse.csr_array, problem_type: str, by_ratios: bool = False, cost: float = 1.0
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the weights and the bias of an SVM for each label, or of a ridge regression for a number.

    Args:
        features: (rows, features).
        targets: (rows, labels), with 0 and 1 or with a teacher's probabilities for classes.
        problem_type: What the targets are.
        by_ratios: Whether to scale the features by their naive-Bayes log-count ratios (Wang and Manning 2012).
        cost: The SVM's C.
    """
    from sklearn.linear_model import Ridge

    if problem_type == REGRESSION:
        ridge = Ridge().fit(features, targets.toarray()[:, 0])
        yield ridge.coef_, float(ridge.intercept_)
        return
    rows, labels = targets.shape
    is_binary = problem_type == SINGLE_LABEL and labels == 2
    machines = _Machines(features, is_binary or problem_type != SINGLE_LABEL, by_ratios, cost, rows * labels)
    by_label = targets.T.tocsr()
    for label in range(1 if is_binary else labels):
        weights, bias = machines.fit(by_label[[label]].toarray()[0])
        yield weights, bias
        if is_binary:
            yield -weights, -bias


class _Machines:
    """Fits SVMs to the same features. Each sets one label against the rest."""

    def __init__(self, features: sparse.csr_array, balances: bool, by_ratios: bool, cost: float, work: int) -> None:
        self.features = features
        self.balances = balances
        self.by_ratios = by_ratios
        self.cost = cost
        self.rows_with_each = rows_with_each(features)
        self.by_feature = features.T.tocsr() if work > _MAX_EXACT_WORK else None
        self.generator = np.random.default_rng(0)

    def fit(self, probabilities: np.ndarray) -> tuple[np.ndarray, float]:
        """Fit one label. A row of which a teacher is unsure counts on both sides, by its probability."""
        from sklearn.svm import LinearSVC

        weights = np.zeros(self.features.shape[1])
        own = np.flatnonzero(probabilities > _LEAST_PROBABILITY)
        others = np.flatnonzero(probabilities < 1 - _LEAST_PROBABILITY)
        if not len(own) or not len(others):
            return weights, -_NEVER if len(own) else _NEVER
        share = probabilities.mean() if self.balances else 0.5
        others, stands_for = self._rivals(own, others)
        importance = [probabilities[own] / (2 * share), stands_for * (1 - probabilities[others]) / (2 - 2 * share)]
        features = self.features[np.concatenate([own, others])]
        used = np.flatnonzero(rows_with_each(features))
        features = features[:, used]
        ratios = self._ratios(features[: len(own)], probabilities[own], used) if self.by_ratios else np.ones(len(used))
        is_own = np.arange(features.shape[0]) < len(own)
        machine = LinearSVC(C=self.cost, dual=True, tol=0.03, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # of slow convergence
            machine.fit(scaled(features, ratios), is_own, np.concatenate(importance))
        weights[used] = machine.coef_[0] * ratios
        return weights, float(machine.intercept_[0])

    def _rivals(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose the rows that a label is set against, and how many rows each stands for.

        Only the rows near the boundary shape an SVM. So with many labels, those nearest to the label's own rows are
        taken, and a sample of the rest. The work for a label then hardly grows with the other labels' rows.
        """
        nearest, drawn = _NEAREST_ROWS + 4 * len(own), _RANDOM_ROWS + 2 * len(own)
        if self.by_feature is None or len(others) <= 2 * (nearest + drawn):
            return others, np.ones(len(others))
        centre = sparse.csr_array(np.ones((1, len(own)))) @ self.features[own]
        telling = np.argsort(-centre.data / self.rows_with_each[centre.indices] ** 0.25)[:_TELLING_FEATURES]
        nearness = self.by_feature[centre.indices[telling]].T @ centre.data[telling]
        ranked = others[np.argpartition(-nearness[others], nearest)]
        rest = self.generator.choice(ranked[nearest:], drawn, replace=False)
        stands_for = np.repeat([1.0, (len(others) - nearest) / drawn], [nearest, drawn])
        return np.concatenate([ranked[:nearest], rest]), stands_for

    def _ratios(self, own: sparse.csr_array, probabilities: np.ndarray, used: np.ndarray) -> np.ndarray:
        inside = own.sign().T @ probabilities
        outside = self.rows_with_each[used] - inside
        known = np.count_nonzero(self.rows_with_each)
        totals = inside.sum() + known, self.features.nnz - inside.sum() + known
        return np.log((inside + 1) / totals[0]) - np.log((outside + 1) / totals[1])


def baseline_logits(
    texts: Sequence[str], targets: sparse.csr_array, splits: Sequence[tuple[np.ndarray, np.ndarray]], problem_type: str
) -> dict[str, np.ndarray]:
    """Predict the second rows of each split from its first rows, by a constant and by character 1- to 3-grams.

    `tfidf` counts the n-grams within words, as scikit-learn's `char_wb` does. `nbsvm` notes which n-grams the whole
    text has, and weights them by naive-Bayes ratios. The results have a row for each text up to the last predicted one.
    """
    words = [text.lower().split() for text in texts]
    counts = count_ngrams([code_points("\n".join(f" {word} " for word in own)) for own in words]).matrix
    counts.data = 1 + np.log(counts.data)
    matrices = {"tfidf": counts}
    if problem_type != REGRESSION:
        matrices["nbsvm"] = count_ngrams([code_points(" ".join(own)) for own in words]).matrix.sign()
    constant = "mean" if problem_type == REGRESSION else "majority"
    shape = 1 + max(unseen.max() for _, unseen in splits), targets.shape[1]
    logits = {name: np.zeros(shape, np.float32) for name in (constant, *matrices)}
    for seen, unseen in splits:
        logits[constant][unseen] = targets[seen].mean(0) - (0 if problem_type == REGRESSION else 0.5)
        for name, matrix in matrices.items():
            features = _unit_rows(scaled(matrix, inverse_frequencies(matrix[seen])))
            new_features = features[unseen]
            fitted = fit_each_label(features[seen], targets[seen], problem_type, by_ratios=name == "nbsvm")
            for label, (weights, bias) in enumerate(fitted):
                logits[name][unseen, label] = new_features @ weights + bias
    return logits


def _unit_rows(features: sparse.csr_array) -> sparse.csr_array:
    from sklearn.preprocessing import normalize

    return normalize(features)
