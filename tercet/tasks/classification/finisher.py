"""Finishes a trained classifier: calibrates its head, joins the n-gram part to it, and sets the thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ...data.corpus.corpus import Corpus
from ...modeling.models.ngram_part import NgramPart
from ...utils.logging import logger
from ..needs import Finishing, HeldOut, Metrics, Validation
from .calibration import Blend, Prior, fit_blend, row_losses
from .evaluator import ClassificationEvaluator, fold_splits, label_layer
from .ngram_fitting import EarlierPart, FittedNgrams, fit_ngrams
from .reader import Labelled
from .review import finish_review

_HEAD_PRIOR = Prior(1.0, 1.0, least=0.02)
_MARGIN_PRIOR = Prior(2.5, 2.0, least=0.2)
_VALUE_PRIOR = Prior(1.0, 0.3, least=0.02)
_SHARE_PRIOR = Prior(0.6, 0.4, least=0.0)  # of a calibrated part in the blend
_BIAS_DEVIATION = 0.3
_MULTI_LABEL_BIAS_DEVIATION = 1.0
_MIN_GAIN = 0.01  # of the primary metric, for which a better encoder gets the n-gram part
_MIN_EVIDENCE = 1.0  # of the summed log loss, that the encoder must gain to be given a say
_CLEAR_LEAD = 1.645  # in standard errors
_MIN_RATIO = 3  # of the most common label to the rarest, or of a label's absence to its presence
_STRENGTHS = (0.5, 0.75, 0.25, 1.0, 0.0)  # a tie takes the first


class _Weights(NamedTuple):
    """All that is fitted to held-out rows."""

    head: Blend
    ngrams: Blend
    both: Blend  # of the two calibrated parts

    def logits(self, head: np.ndarray, margins: np.ndarray) -> dict[str, np.ndarray]:
        encoder, ngrams = self.head(head), self.ngrams(margins)
        return {"encoder": encoder, "ngrams": ngrams, "both": self.both(encoder, ngrams)}


@dataclass(frozen=True)
class ClassifierFinisher:
    """Completes a classifier, as `Calibrator` describes."""

    earlier_examples: int | None  # that the model was trained on before this run. None if its head is new.
    earlier_part: EarlierPart | None = None
    lacks_labels: bool = False  # whether the data has no row for some of the earlier model's labels

    def prepare(self, evaluator: ClassificationEvaluator, corpus: Corpus, seconds: float) -> FittedNgrams | None:
        """Fit the n-gram part. A new part would make a model forget the labels that the data lacks."""
        if evaluator.processor.options.ngrams is False or (self.lacks_labels and not self.earlier_part):
            return None
        return fit_ngrams(evaluator.processor, corpus, self.earlier_part, seconds)

    def finish(self, run: Finishing) -> Validation:
        evaluator, model, scan = run.evaluator, run.model, run.corpus.scan
        records = scan.validation
        best = run.best
        if best.outputs is None:
            best = evaluator.validate(model, records, run.corpus.validation_table)
        head = np.asarray(best.outputs, np.float32)
        fitted: FittedNgrams | None = run.prepared
        margins = np.stack([fitted.margins[record] for record in records]) if fitted else np.zeros_like(head)

        fitter = _WeightFitter(evaluator, records, head, fitted, label_layer(model).bias is not None)
        if self.lacks_labels or scan.seen_in_training or (run.keeps_start and not fitted):
            weights = self._earlier_weights(head.shape[1], bool(fitted))
            held_out = weights.logits(head, margins)
        else:
            weights, held_out = fitter.fit(np.arange(len(records))), fitter.cross_fit(margins)
        shifts = {name: self._balancing_shift(run, logits) for name, logits in held_out.items()}
        scores = {name: evaluator.score(records, logits + shifts[name]) for name, logits in held_out.items()}
        choice = self._choose(run, held_out, scores)
        shift = shifts[choice]
        if shift.any():
            logger.info(
                "Some labels are rare, so the thresholds are set for the best macro F1. To keep them: --balance false"
            )

        _fold_into(label_layer(model), weights.head, shift)
        metrics: Metrics = {"uses_ngrams": choice != "encoder"}
        if fitted:
            parts = ("encoder", "ngrams") if model.config.num_hidden_layers else ("ngrams",)
            metrics |= {"parts": {name: scores[name] for name in parts}, "ngram_examples": fitted.examples}
        if fitted and choice != "encoder":
            _attach(model, fitted.part, weights, choice, shift)
        if self.earlier_examples:  # the next run that continues the model reads this from metrics.json
            metrics["earlier_examples"] = self.earlier_examples
        logits = held_out[choice] + shift
        reported = evaluator.validate_logits(records, torch.from_numpy(logits))
        if not (scan.held_out_keys or scan.is_cross_validated):  # `tercet evaluate` must give the same figures
            metrics["cross_fitted"] = reported.metrics
            delivered = weights.logits(head, margins)[choice] + shift
            reported = evaluator.validate_logits(records, torch.from_numpy(delivered))

        ngram_logits = held_out["ngrams"] + shift if choice != "encoder" else None
        vectors = best.vectors if model.config.num_hidden_layers else None
        known = HeldOut(evaluator, model, run.corpus, records, logits, ngram_logits, vectors, run.training, run.seconds)
        metrics |= finish_review(known)
        return reported._replace(metrics=reported.metrics | metrics)

    def _earlier_weights(self, labels: int, has_ngrams: bool) -> _Weights:
        """Return weights that change nothing, for validation rows that cannot say what is right for new texts."""
        zeros = np.zeros(labels, np.float32)
        same = Blend(np.ones(1, np.float32), zeros)
        if not (has_ngrams and self.earlier_part):
            return _Weights(same, same, Blend(np.ones(2, np.float32), zeros))
        old = {name: tensor.numpy() for name, tensor in self.earlier_part.weights.items()}
        offset = np.pad(old["offset"], (0, labels - len(old["offset"])), mode="mean")
        return _Weights(same, Blend(old["scale"].reshape(1), zeros), Blend(old["mix"], offset))

    def _choose(self, run: Finishing, logits: Mapping[str, np.ndarray], scores: Mapping[str, Metrics]) -> str:
        """Return which parts decide. Where the held-out rows cannot tell, the n-grams are the safe choice."""
        evaluator = run.evaluator
        if run.prepared is None:
            return "encoder"
        if not run.model.config.num_hidden_layers:
            return "ngrams"
        if self.lacks_labels:
            return "both"
        targets = evaluator.processor.target_vectors(run.corpus.scan.validation)
        losses = {name: row_losses(own, targets, evaluator.problem_type)[0] for name, own in logits.items()}
        metric = next(name for name in evaluator.primary_metrics if name in scores["both"])
        encoder, ngrams, both = (scores[name][metric] for name in ("encoder", "ngrams", "both"))
        lead = losses["ngrams"] - losses["encoder"]
        leads_clearly = encoder >= ngrams and lead.sum() > _CLEAR_LEAD * lead.std() * len(lead) ** 0.5
        is_enough = (leads_clearly or encoder == 1) and both - encoder < _MIN_GAIN
        if is_enough and not evaluator.processor.options.ngrams:
            return "encoder"
        has_a_say = (losses["ngrams"] - losses["both"]).sum() > _MIN_EVIDENCE or encoder == 1
        return "both" if has_a_say else "ngrams"

    def _balancing_shift(self, run: Finishing, logits: np.ndarray) -> np.ndarray:
        """If some labels are rare, return the shift with the best macro F1 (logit adjustment, Menon et al. 2021)."""
        evaluator = run.evaluator
        nothing = np.zeros(logits.shape[1], np.float32)
        has_bias = label_layer(run.model).bias is not None  # a GPT's head has none
        if not evaluator.processor.options.balance or evaluator.problem_type == REGRESSION or not has_bias:
            return nothing
        labels = np.asarray(run.corpus.first_table["labels"])
        counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(nothing))
        if self.earlier_examples is not None:  # a label that the data lacks is not known to be rare
            counts = np.where(counts, counts, counts.max())
        others = len(labels) - counts if evaluator.problem_type == MULTI_LABEL else counts.max()
        odds = (counts + 1) / (others + 1)
        if odds.min() * _MIN_RATIO > 1:
            return nothing
        shifts = (-strength * np.log(odds, dtype=np.float32) for strength in _STRENGTHS)
        return max(shifts, key=lambda shift: evaluator.score(run.corpus.scan.validation, logits + shift)["f1"])


class _WeightFitter:
    def __init__(
        self,
        evaluator: ClassificationEvaluator,
        records: Sequence[Labelled],
        head: np.ndarray,
        fitted: FittedNgrams | None,
        head_has_bias: bool,
    ) -> None:
        self.problem_type = evaluator.problem_type
        self.records = records
        self.head = head
        self.head_has_bias = head_has_bias
        margins = fitted.margins if fitted else {}
        scored = set(records)
        all_records = [*records, *(record for record in margins if record not in scored)]  # the head lacks the rest
        self.margins = np.stack([margins[record] for record in all_records]) if margins else None
        self.targets = evaluator.processor.target_vectors(all_records)
        self.is_known = self.targets.any(1) | (self.problem_type != SINGLE_LABEL)  # a new label teaches nothing

    def fit(self, rows: np.ndarray) -> _Weights:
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
            return _Weights(head, head, Blend(np.array([1, 0], np.float32), np.zeros_like(head.bias)))
        more_rows = np.append(rows, np.arange(len(self.records), len(self.margins)))
        ngrams = fit([self.margins[more_rows]], more_rows, _VALUE_PRIOR if is_number else _MARGIN_PRIOR, deviation)
        both = fit([head(self.head[rows]), ngrams(self.margins[rows])], rows, _SHARE_PRIOR, deviation / 2)
        return _Weights(head, ngrams, both)

    def cross_fit(self, margins: np.ndarray) -> dict[str, np.ndarray]:
        """Return the logits that each row gets from weights that were fitted to the other rows."""
        logits = {name: np.zeros_like(self.head) for name in ("encoder", "ngrams", "both")}
        for seen, unseen in fold_splits(self.records):
            for name, own in self.fit(seen).logits(self.head[unseen], margins[unseen]).items():
                logits[name][unseen] = own
        return logits


def _fold_into(layer: nn.Linear, calibration: Blend, shift: np.ndarray) -> None:
    factor = float(calibration.factors[0])
    layer.weight.data = layer.weight.data * factor
    if layer.bias is not None:
        layer.bias.data = layer.bias.data * factor + _like(calibration.bias + shift, layer.bias)
    torch.clear_autocast_cache()


def _attach(model: PreTrainedModel, part: NgramPart, weights: _Weights, choice: str, shift: np.ndarray) -> None:
    """Give the model its part. The head and the part each have the `shift`, so that each is balanced alone too."""
    both = weights.both if choice == "both" else Blend(np.array([0, 1], np.float32), np.zeros_like(shift))
    part.scale.fill_(float(weights.ngrams.factors[0]))
    part.bias += _like(weights.ngrams.bias + shift, part.bias) / part.scale
    part.mix.copy_(_like(both.factors, part.mix))
    part.offset.copy_(_like(both.bias + (1 - both.factors.sum()) * shift, part.offset))
    model.ngrams = part.to(model.device)
    model.config.ngram_shape = list(part.weight.shape)


def _like(values: np.ndarray, tensor: Tensor) -> Tensor:
    return torch.from_numpy(values).to(tensor)
