"""Finishes a trained classifier: calibrates its head, joins the n-gram part to it, and sets the thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION
from ...data.corpus.corpus import Corpus
from ...metrics.label_metrics import is_clear_gain
from ...modeling.backbone.ngram_part import NgramPart
from ...utils.logging import logger
from ..needs import Finishing, Fitted, HeldOut, Metrics, Validation
from .calibration import Blend, WeightFitter, Weights, constant_logits, row_losses
from .evaluator import ClassificationEvaluator
from .ngram_fitting import EarlierPart, FittedNgrams, fit_ngrams
from .readouts import label_layer
from .review import finish_review

_MIN_GAIN = 0.01  # of the primary metric, for which a better encoder gets the n-gram part
_MIN_EVIDENCE = 1.0  # of the summed log loss, that a new encoder must gain to be given a say
_MIN_ROWS_TO_SHOW_HARM = 200  # among fewer, two or three wrong labels decide the loss
_MIN_RATIO = 3  # of the most common label to the rarest, or of a label's absence to its presence
_STRENGTHS = (0.5, 0.75, 0.25, 1.0, 0.0)  # a tie takes the first
_BALANCED = "Some labels are rare, so the thresholds are set for the best macro F1. To keep them: --balance false"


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

    def finish(self, run: Finishing) -> Fitted:
        evaluator, model, scan = run.evaluator, run.model, run.corpus.scan
        records = scan.validation
        best = run.best
        if best.outputs is None:
            best = evaluator.validate(model, records, run.corpus.validation_table)
        if run.start and run.keeps_start:
            run = run._replace(start=run.start._replace(outputs=best.outputs))
        head = np.asarray(best.outputs, np.float32)
        fitted: FittedNgrams | None = run.prepared
        margins = np.stack([fitted.margins[record] for record in records]) if fitted else np.zeros_like(head)
        weights, held_out = self._fit_weights(run, head, margins)
        shifts = {name: self._balancing_shift(run, logits) for name, logits in held_out.items()}
        scores = {name: evaluator.score(records, logits + shifts[name]) for name, logits in held_out.items()}
        choice = self._choose(run, held_out, scores)
        shift = shifts[choice]

        metrics: Metrics = {}
        logits = held_out[choice] + shift
        result = evaluator.validate_logits(records, torch.from_numpy(logits))
        if not (scan.held_out_keys or scan.is_cross_validated):  # `tercet evaluate` must give the same figures
            metrics["cross_fitted"] = result.metrics
            delivered = weights.logits(head, margins)[choice] + shift
            result = evaluator.validate_logits(records, torch.from_numpy(delivered))
        ngram_logits = None if choice == "encoder" else held_out["ngrams"] + shift

        start = self._whole_start(run)
        earlier = self.earlier_part if fitted else None
        can_stay = run.keeps_start and (earlier is None or len(earlier.weights["bias"]) == head.shape[1])
        if can_stay and earlier and fitted and not start and earlier.is_repeated_by(fitted.part):
            start = result
            ngram_logits = held_out["ngrams"] + shift
            _attach(model, earlier.build())
        elif can_stay and start and _score(evaluator, start.metrics) >= _score(evaluator, result.metrics):
            result, logits, metrics = start, np.asarray(start.outputs), {}
            ngram_logits = np.stack([run.prepared.start[record] for record in records]) if earlier else None
            _attach(model, earlier.build() if earlier else None)
        else:
            if choice != "ngrams":  # a head without a say stays as it was trained, for a later run
                _fold_into(label_layer(model), weights.head, shift)
            _attach(
                model, _with_weights(fitted.part, weights, choice, shift) if fitted and choice != "encoder" else None
            )
            if shift.any():
                logger.info(_BALANCED)
            if fitted:
                parts = ("encoder", "ngrams") if model.config.num_hidden_layers else ("ngrams",)
                metrics |= {"parts": {name: scores[name] for name in parts}, "ngram_examples": fitted.examples}

        metrics["uses_ngrams"] = ngram_logits is not None
        if self.earlier_examples:  # the next run that continues the model reads this from metrics.json
            metrics["earlier_examples"] = self.earlier_examples
        vectors = best.vectors if model.config.num_hidden_layers else None
        known = records, logits, ngram_logits, vectors, run.training, run.seconds
        metrics |= finish_review(HeldOut(evaluator, model, run.corpus, *known))
        return Fitted(result._replace(metrics=result.metrics | metrics), start)

    def _fit_weights(
        self, run: Finishing, head: np.ndarray, margins: np.ndarray
    ) -> tuple[Weights, dict[str, np.ndarray]]:
        """Return the weights, and the logits that each validation row gets from weights fitted without it."""
        scan = run.corpus.scan
        if self.lacks_labels or scan.seen_in_training or (run.stays_uncalibrated and not run.prepared):
            weights = self._earlier_weights(head.shape[1], bool(run.prepared))
            return weights, weights.logits(head, margins)
        known = run.prepared.margins if run.prepared else {}
        fitter = WeightFitter(run.evaluator, scan.validation, head, known, label_layer(run.model).bias is not None)
        return fitter.fit(np.arange(len(head))), fitter.cross_fit(margins)

    def _whole_start(self, run: Finishing) -> Validation | None:
        """Score the starting model with its n-gram part. Returns None if that cannot be done on unseen rows."""
        if not (self.earlier_part and run.prepared) or run.start is None:
            return run.start
        if run.prepared.start is None or run.start.outputs is None:
            return None
        records, head = run.corpus.scan.validation, np.asarray(run.start.outputs)
        own = np.stack([run.prepared.start[record] for record in records])
        own = np.pad(own, ((0, 0), (0, head.shape[1] - own.shape[1])), mode="minimum")
        logits = self._earlier_weights(head.shape[1], True).both(head, own)
        return run.evaluator.validate_logits(records, torch.from_numpy(logits))

    def _earlier_weights(self, labels: int, has_ngrams: bool) -> Weights:
        """Return weights that change nothing, for validation rows that cannot say what is right for new texts."""
        zeros = np.zeros(labels, np.float32)
        same = Blend(np.ones(1, np.float32), zeros)
        if not (has_ngrams and self.earlier_part):
            return Weights(same, same, Blend(np.ones(2, np.float32), zeros))
        old = {name: tensor.numpy() for name, tensor in self.earlier_part.weights.items()}
        offset = np.pad(old["offset"], (0, labels - len(old["offset"])), mode="mean")
        return Weights(same, Blend(old["scale"].reshape(1), zeros), Blend(old["mix"], offset))

    def _choose(self, run: Finishing, logits: Mapping[str, np.ndarray], scores: Mapping[str, Metrics]) -> str:
        """Return which parts decide."""
        evaluator = run.evaluator
        if run.prepared is None:
            return "encoder"
        if not run.model.config.num_hidden_layers:
            return "ngrams"
        if self.lacks_labels:
            return "both"
        targets = evaluator.processor.target_vectors(run.corpus.scan.validation)
        losses = {name: row_losses(own, targets, evaluator.problem_type)[0] for name, own in logits.items()}
        encoder, ngrams, both = (_score(evaluator, scores[name]) for name in ("encoder", "ngrams", "both"))
        leads_clearly = encoder >= ngrams and is_clear_gain(losses["ngrams"] - losses["encoder"])
        is_enough = (leads_clearly or encoder == 1) and both - encoder < _MIN_GAIN
        if is_enough and not evaluator.processor.options.ngrams:
            return "encoder"
        guesses = row_losses(constant_logits(targets, evaluator.problem_type), targets, evaluator.problem_type)[0]
        return "both" if encoder == 1 or encoder_has_a_say(losses, guesses, run.is_pretrained) else "ngrams"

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


def encoder_has_a_say(losses: Mapping[str, np.ndarray], guessing_losses: np.ndarray, is_pretrained: bool) -> bool:
    """Judge by each held-out row's loss under `encoder`, `ngrams` and `both`.

    A pretrained encoder knows what the n-grams do not, and usually adds a point or two. So it stays unless many rows
    show that it does harm. A new one has seen only their rows, so it must show a gain.
    """
    over_guessing = guessing_losses - losses["encoder"]
    if is_pretrained and len(over_guessing) < _MIN_ROWS_TO_SHOW_HARM:
        return bool(over_guessing.sum() > 0)
    if not is_clear_gain(over_guessing):  # it could gain only by chance
        return False
    if is_pretrained:
        return not is_clear_gain(losses["both"] - losses["ngrams"])
    return (losses["ngrams"] - losses["both"]).sum() > _MIN_EVIDENCE


def _score(evaluator: ClassificationEvaluator, metrics: Metrics) -> float:
    return next(metrics[name] for name in evaluator.primary_metrics if name in metrics)


def _fold_into(layer: nn.Linear, calibration: Blend, shift: np.ndarray) -> None:
    factor = float(calibration.factors[0])
    layer.weight.data = layer.weight.data * factor
    if layer.bias is not None:
        layer.bias.data = layer.bias.data * factor + _like(calibration.bias + shift, layer.bias)
    torch.clear_autocast_cache()


def _with_weights(part: NgramPart, weights: Weights, choice: str, shift: np.ndarray) -> NgramPart:
    """Put the weights into the part. The head and the part each get the `shift`, so that each is balanced alone too."""
    both = weights.both if choice == "both" else Blend(np.array([0, 1], np.float32), np.zeros_like(shift))
    part.scale.fill_(float(weights.ngrams.factors[0]))
    part.bias += _like(weights.ngrams.bias + shift, part.bias) / part.scale
    part.mix.copy_(_like(both.factors, part.mix))
    part.offset.copy_(_like(both.bias + (1 - both.factors.sum()) * shift, part.offset))
    return part


def _attach(model: PreTrainedModel, part: NgramPart | None) -> None:
    if part is not None:
        model.ngrams = part.to(model.device)
        model.config.ngram_shape = list(part.weight.shape)


def _like(values: np.ndarray, tensor: Tensor) -> Tensor:
    return torch.from_numpy(values).to(tensor)
