"""Fits the few weights that calibrate one model or blend two, by the log loss of held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from ...configuration.heads import REGRESSION, SINGLE_LABEL


class Prior(NamedTuple):
    """What a factor is believed to be before any row is seen. It keeps a fit to a few rows sensible."""

    mean: float
    deviation: float
    least: float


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
