"""Moves a classifier's thresholds, so that rare labels are predicted too (logit adjustment, Menon et al. 2021)."""

from dataclasses import dataclass

import numpy as np
import torch
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION
from ...data.corpus.corpus import Corpus
from ...utils.logging import logger
from ..needs import Validation
from .evaluator import ClassificationEvaluator

_MIN_RATIO = 3  # of the most common label to the rarest, or of a label's absence to its presence
_STRENGTHS = (0.5, 0.75, 0.25, 1.0, 0.0)  # a tie takes the first


@dataclass(frozen=True)
class Balancer:
    """The classifier's `Finisher`."""

    earlier_examples: int | None  # that the model was trained on before this run. None if its head is new.

    def finish(
        self, evaluator: ClassificationEvaluator, model: PreTrainedModel, corpus: Corpus, best: Validation
    ) -> Validation:
        """If some labels are rare, shift the logits by as much as gives the best macro F1."""
        if self.earlier_examples:  # the next run that continues the model reads this from metrics.json
            best = best._replace(metrics=best.metrics | {"earlier_examples": self.earlier_examples})
        bias = getattr(getattr(model, "classifier", None), "bias", None)  # a GPT's head has none
        if not evaluator.processor.options.balance or evaluator.problem_type == REGRESSION or bias is None:
            return best
        labels = np.asarray(corpus.first_table["labels"])
        counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(bias))
        if self.earlier_examples is not None:  # a label that the data lacks is not known to be rare
            counts = np.where(counts, counts, counts.max())
        others = len(labels) - counts if evaluator.problem_type == MULTI_LABEL else counts.max()
        odds = (counts + 1) / (others + 1)
        if odds.min() * _MIN_RATIO > 1:
            return best
        records = corpus.scan.validation
        logits = evaluator.outputs(model, records, corpus.validation_table) if best.outputs is None else best.outputs
        shifts = (-strength * np.log(odds) for strength in _STRENGTHS)
        shift = max(shifts, key=lambda shift: evaluator.score(records, logits + shift)["f1"])
        logger.info(
            "Some labels are rare, so the thresholds are set for the best macro F1. To keep them: --balance false"
        )
        bias.data = bias.data + torch.from_numpy(shift).to(bias)
        return best._replace(outputs=logits + shift)
