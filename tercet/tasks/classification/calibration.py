"""Fits the few weights that calibrate one model or blend two, by the log loss of held-out rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from .evaluator import ClassificationEvaluator, fold_splits
from .reader import Labelled


class Prior(NamedTuple):
    """What a factor is believed to be before any row is seen. It keeps a fit to a few rows sensible."""

    mean: float
    deviation: float
    least: float


_HEAD_PRIOR = Prior(1.0, 1.0, least=0.02)
_MARGIN_PRIOR = Prior(2.5, 2.0, least=0.2)
_VALUE_PRIOR = Prior(1.0, 0.3, least=0.02)
_SHARE_PRIOR = Prior(0.6, 0.25, least=0.0)  # of a calibrated part in the blend
_BIAS_DEVIATION = 0.3
_MULTI_LABEL_BIAS_DEVIATION = 1.0


class Blend(NamedTuple):
    factors: np.ndarray  # one for each model
    bias: np.ndarray  # (labels,)

    def __call__(self, *logits: np.ndarray) -> np.ndarray:
        return (sum(factor * own for factor, own in zip(self.factors, logits, strict=True)) + self.bias).astype("f4")


def row_losses(logits: np.ndarray, targets: np.ndarray, problem_type: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log loss, and its gradient. For numbers, it is a Gaussian's with the errors' variance."""
    if problem_type == REGRESSION:
        errors = logits.astype(float) - targets
        variance = np.square(errors).mean() + 1e-6 * targets.var() + 1e-12
        return (np.square(errors) / variance + np.log(variance) - 1)[:, 0] / 2, errors / variance
    values = torch.from_numpy(logits)
    if problem_type == SINGLE_LABEL:
        normalizers, probabilities = values.logsumexp(1), values.softmax(1)
    else:
        normalizers, probabilities = torch.nn.functional.softplus(values).sum(1), values.sigmoid()
    return normalizers.double().numpy() - (logits * targets).sum(1), probabilities.numpy() - targets


def constant_logits(targets: np.ndarray, problem_type: str) -> np.ndarray:
    """Return the logits of a model that knows only how common each label is, or the mean of the numbers."""
    if problem_type == REGRESSION:
        return np.zeros_like(targets) + targets.mean(0)
    shares = (targets.sum(0) + 0.5) / (len(targets) + 1)
    return np.zeros_like(targets) + np.log(shares if problem_type == SINGLE_LABEL else shares / (1 - shares))


def fit_blend(
    logits: Sequence[np.ndarray], targets: np.ndarray, problem_type: str, priors: Sequence[Prior], bias_deviation: float
) -> Blend:
    """Find the most probable factor for each model's logits, and bias for each label (Platt 1999, Guo et al. 2017).

    Args:
        logits: For each model, (rows, labels).
        targets: (rows, labels), in the form of probabilities, or numbers.
        problem_type: What the targets are.
        priors: One for each model.
        bias_deviation: Of the prior of the biases, whose mean is 0. With 0, there are no biases.
    """
    models, labels = len(logits), targets.shape[1]
    means = np.append([prior.mean for prior in priors], np.zeros(labels))
    units = np.append([prior.deviation for prior in priors], np.full(labels, bias_deviation))
    centres = np.zeros((models, labels))
    if problem_type == REGRESSION and bias_deviation:  # numbers have any origin and any size
        centres = np.array([own.mean(0) for own in logits])
        means[models:] = targets.mean(0)
        units[models:] = targets.std() + 1e-6
        logits = [own - centre for own, centre in zip(logits, centres, strict=True)]

    def blend_at(point: np.ndarray) -> Blend:
        return Blend(*np.split((means + units * point).astype("f4"), [models]))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slopes = row_losses(blend_at(point)(*logits), targets, problem_type)
        gradient = np.append([(slopes * own).sum(dtype=float) for own in logits], slopes.sum(0))
        return losses.sum() + point @ point / 2, gradient * units + point

    bounds = [((prior.least - prior.mean) / prior.deviation, None) for prior in priors] + [(None, None)] * labels
    options = {"maxiter": 30, "ftol": 1e-6}
    blend = blend_at(minimize(objective, np.zeros(len(means)), jac=True, bounds=bounds, options=options).x)
    return blend._replace(bias=blend.bias - (blend.factors @ centres).astype("f4"))


class Weights(NamedTuple):
    """All that is fitted to held-out rows."""

    head: Blend
    ngrams: Blend
    both: Blend  # of the two calibrated parts

    def logits(self, head: np.ndarray, margins: np.ndarray) -> dict[str, np.ndarray]:
        encoder, ngrams = self.head(head), self.ngrams(margins)
        return {"encoder": encoder, "ngrams": ngrams, "both": self.both(encoder, ngrams)}


class WeightFitter:
    """Fits `Weights` to the head's logits for the validation records, and to the n-gram part's margins."""

    def __init__(
        self,
        evaluator: ClassificationEvaluator,
        records: Sequence[Labelled],
        head: np.ndarray,
        margins: Mapping[Labelled, np.ndarray],
        head_has_bias: bool,
    ) -> None:
        self.problem_type = evaluator.problem_type
        self.records = records
        self.head = head
        self.head_has_bias = head_has_bias
        scored = set(records)
        all_records = [*records, *(record for record in margins if record not in scored)]  # the head lacks the rest
        self.margins = np.stack([margins[record] for record in all_records]) if margins else None
        self.targets = evaluator.processor.target_vectors(all_records)
        self.is_known = np.asarray(self.targets.any(1)) | (
            self.problem_type != SINGLE_LABEL
        )  # a new label teaches nothing

    def fit(self, rows: np.ndarray) -> Weights:
        """Fit the weights to some of the validation rows."""
        is_number = self.problem_type == REGRESSION
        deviation = _MULTI_LABEL_BIAS_DEVIATION if self.problem_type == MULTI_LABEL else _BIAS_DEVIATION

        def fit(logits: Sequence[np.ndarray], rows: np.ndarray, prior: Prior, deviation: float) -> Blend:
            known = self.is_known[rows]
            inputs, targets = [own[known] for own in logits], self.targets[rows[known]]
            return fit_blend(inputs, targets, self.problem_type, [prior] * len(logits), deviation)

        head_deviation = deviation if self.head_has_bias else 0.0
        head = fit([self.head[rows]], rows, _VALUE_PRIOR if is_number else _HEAD_PRIOR, head_deviation)
        if self.margins is None:
            return Weights(head, head, Blend(np.array([1, 0], np.float32), np.zeros_like(head.bias)))
        more_rows = np.append(rows, np.arange(len(self.records), len(self.margins)))
        ngrams = fit([self.margins[more_rows]], more_rows, _VALUE_PRIOR if is_number else _MARGIN_PRIOR, deviation)
        both = fit([head(self.head[rows]), ngrams(self.margins[rows])], rows, _SHARE_PRIOR, deviation / 2)
        return Weights(head, ngrams, both)

    def cross_fit(self, margins: np.ndarray) -> dict[str, np.ndarray]:
        """Return the logits that each row gets from weights that were fitted to the other rows."""
        logits = {name: np.zeros_like(self.head) for name in ("encoder", "ngrams", "both")}
        for seen, unseen in fold_splits(self.records):
            for name, own in self.fit(seen).logits(self.head[unseen], margins[unseen]).items():
                logits[name][unseen] = own
        return logits
