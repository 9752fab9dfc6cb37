"""Fits a linear head to the vectors of a frozen encoder, and cross-validates it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, SINGLE_LABEL, problem_type_of
from ..base import rank
from ..batches import validation_batches
from ..needs import MAX_QUICKLY_CROSS_VALIDATED, Fitted
from .evaluator import ClassificationEvaluator, assign_folds
from .reader import Labelled

GROWN_FILE_SHARE = 0.75  # data with this share of an earlier model's rows may be those rows again
_PENALTIES = (1000.0, 200.0, 40.0, 8.0, 1.5)  # of the squared weights, against the loss summed over all examples
_STRONG_PENALTIES = _PENALTIES[:2]  # the folds cannot show how much a weaker one forgets of a label that they lack
_BIAS_PENALTY = 100.0  # of a correction, so that a few rows do not decide how common each label is
_ITERATIONS = 40
_NEVER_HELD_OUT = -1  # in place of a fold


class LinearHead(NamedTuple):
    weight: Tensor  # (labels, width)
    bias: Tensor

    def logits(self, vectors: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return F.linear(vectors, self.weight, self.bias)


class EarlierHead(NamedTuple):
    """The head of the classifier that a run continues, with a row for each of the run's labels."""

    head: LinearHead
    may_know_rows: bool  # whether it may have been fitted to the same rows. Its scores on them would flatter it.


@dataclass(frozen=True)
class LinearHeadFitter:
    """Fits the head of a classifier, as `HeadFitter` describes."""

    takes_steps: bool
    earlier_examples: int | None  # that the model's head was trained on. None if the head is new.

    def vectors(
        self, evaluator: ClassificationEvaluator, model: PreTrainedModel, records: Sequence[Labelled]
    ) -> Tensor:
        vectors = torch.empty(len(records), model.config.hidden_size)
        for rows, batch in validation_batches(evaluator.processor, model, evaluator.processor.encode(records).table):
            del batch["labels"]
            vectors[rows] = model.pre_classifier(model.head_transform(model.model(**batch).pooler_output)).float().cpu()
        return vectors

    def fit(
        self,
        evaluator: ClassificationEvaluator,
        model: PreTrainedModel,
        records: Sequence[Labelled],
        vectors: Tensor,
        validation: tuple[Sequence[Labelled], Tensor] | None,
        examples: int,
    ) -> Fitted:
        """Fit the head. A run without steps keeps the earlier head if that validates at least as well."""
        earlier = None
        if self.earlier_examples is not None:
            old_head = LinearHead(model.classifier.weight.detach().cpu(), model.classifier.bias.detach().cpu())
            earlier = EarlierHead(old_head, may_know_rows=examples >= GROWN_FILE_SHARE * self.earlier_examples)
        targets = torch.from_numpy(evaluator.processor.targets(records))
        folds = assign_folds(records)
        if validation and len(records) > MAX_QUICKLY_CROSS_VALIDATED:  # one fold is enough to choose the penalty
            folds = np.where(folds == 0, 0, _NEVER_HELD_OUT)
        with torch.autocast(model.device.type, enabled=False):
            head, logits = fit_head(vectors, targets, folds, model.config, earlier)
        if validation:
            records, vectors = validation
            logits = head.logits(vectors)
        fitted = evaluator.validate_logits(records, logits)._replace(vectors=vectors)
        start = None
        if earlier and not self.takes_steps and (validation or not earlier.may_know_rows):
            start = evaluator.validate_logits(records, earlier.head.logits(vectors))._replace(vectors=vectors)
            if rank(evaluator, start.metrics) >= rank(evaluator, fitted.metrics):
                return Fitted(start, start)
        model.classifier.load_state_dict(head._asdict())
        torch.clear_autocast_cache()
        return Fitted(fitted, start)


def fit_head(
    vectors: Tensor, targets: Tensor, folds: np.ndarray, config: TercetConfig, earlier: EarlierHead | None = None
) -> tuple[LinearHead, Tensor]:
    """Fit a logistic or ridge regression to standardized `vectors` (examples, width). The folds choose its penalty.

    With an earlier head, only a correction to that head is fitted and penalized, so the head keeps what the new rows
    say nothing about. A new head is taken instead if it does better in the folds, and the rows have every label.

    Returns:
        The head, and the logits (examples, labels) that each example got from a head that did not see it.
    """
    mean = vectors.mean(0)
    deviation = vectors.std(0, correction=0).clamp(min=1e-4)
    inputs = F.pad((vectors - mean) / deviation, (0, 1), value=1.0)  # the last column is for the bias
    problem = _Problem(inputs, targets, problem_type_of(config), torch.zeros(len(inputs), config.num_labels))
    chosen = scored = problem.cross_validate(folds, _PENALTIES)
    base = LinearHead(torch.zeros(()), torch.zeros(()))
    if earlier:
        lacks_labels = problem.lacks_labels()
        correction = problem._replace(offsets=earlier.head.logits(vectors), bias_penalty=_BIAS_PENALTY)
        corrected = correction.cross_validate(folds, _STRONG_PENALTIES if lacks_labels else _PENALTIES)
        if lacks_labels or corrected.loss < chosen.loss:
            problem, chosen, base = correction, corrected, earlier.head
            scored = scored if earlier.may_know_rows else corrected
    weights = problem.solve(torch.ones(len(inputs), dtype=torch.bool), chosen.penalty, problem.zeros())
    weight = weights[:-1].T / deviation  # so that the head takes the vectors as they are
    return LinearHead(base.weight + weight, base.bias + weights[-1] - weight @ mean), scored.held_out_logits


class _Trial(NamedTuple):
    loss: float
    penalty: float
    held_out_logits: Tensor


class _Problem(NamedTuple):
    inputs: Tensor
    targets: Tensor
    problem_type: str
    offsets: Tensor  # (examples, labels), which are added to the logits
    bias_penalty: float = 0.0

    def zeros(self) -> Tensor:
        return torch.zeros(self.inputs.shape[1], self.offsets.shape[1])

    def lacks_labels(self) -> bool:
        if self.problem_type == SINGLE_LABEL:
            return len(self.targets.unique()) < self.offsets.shape[1]
        return self.problem_type == MULTI_LABEL and not self.targets.any(0).all()

    def cross_validate(self, folds: np.ndarray, penalties: Sequence[float]) -> _Trial:
        """Return the trial of the penalty with the lowest held-out loss. Each starts from the weights of the last."""
        scored = folds != _NEVER_HELD_OUT
        held_out = [torch.from_numpy(folds == fold) for fold in np.unique(folds[scored])]
        starts = [self.zeros()] * len(held_out)
        trials = []
        for penalty in penalties:
            starts = [self.solve(~rows, penalty, start) for rows, start in zip(held_out, starts, strict=True)]
            logits = self.offsets.clone()
            for rows, weights in zip(held_out, starts, strict=True):
                logits[rows] += self.inputs[rows] @ weights
            trials.append(_Trial(self.loss(logits[scored], self.targets[scored]).item(), penalty, logits))
        return min(trials, key=lambda trial: trial.loss)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.problem_type == SINGLE_LABEL:
            return F.cross_entropy(logits, targets, reduction="sum")
        if self.problem_type == MULTI_LABEL:
            return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        return F.mse_loss(logits.flatten(), targets, reduction="sum")

    @torch.enable_grad()
    def solve(self, rows: Tensor, penalty: float, start: Tensor) -> Tensor:
        inputs, targets, offsets = self.inputs[rows], self.targets[rows], self.offsets[rows]
        weights = start.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            squares = penalty * weights[:-1].square().sum() + self.bias_penalty * weights[-1].square().sum()
            total = (self.loss(inputs @ weights + offsets, targets) + squares / 2) / max(1, len(inputs))
            total.backward()
            return total

        optimizer.step(objective)
        return weights.detach()
