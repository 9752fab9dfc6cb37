"""Scores a classifier's logits and those of simple methods, and sets the thresholds that score best."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ...data.batching.ragged import TokenTable
from ...data.corpus.corpus import Corpus
from ...data.corpus.scan import CorpusScan
from ...metrics.label_metrics import Judgement, class_scores, regression_scores, tfidf_vectorizer
from ...modeling.losses.loss_terms import classification_loss
from ...utils.logging import logger
from ..base import Evaluator, Sample, one_line
from ..batches import validation_batches
from ..needs import Metrics, Validation
from .processor import ClassificationProcessor, logits_of_texts, result_of
from .reader import Labelled

FOLDS = 5
_MAX_CHARACTERS = 1_500_000  # of training text, which take TF-IDF about five seconds
_MIN_RATIO = 3  # of the most common label to the rarest, or of a label's absence to its presence
_STRENGTHS = (0.5, 0.75, 0.25, 1.0, 0.0)  # a tie takes the first

_Split = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and the rows to predict


class ClassificationEvaluator(Evaluator[ClassificationProcessor]):
    """The outputs are the logits: (records, labels)."""

    primary_metrics = ("f1", "pearson")
    outputs_per_record = True

    def __init__(self, processor: ClassificationProcessor) -> None:
        super().__init__(processor)
        self.problem_type = processor.problem_type
        self.ranks_by_loss = self.problem_type == REGRESSION

    def validate(self, model: PreTrainedModel, records: Sequence[Labelled], table: TokenTable) -> Validation:
        if self.processor.options.long_texts == "windows":
            logits, _ = logits_of_texts(self.processor, model, [record.texts for record in records])
            return self.validate_logits(records, logits)
        logits = torch.empty(len(records), model.config.num_labels)
        for rows, batch in validation_batches(self.processor, model, table):
            del batch["labels"]
            logits[rows] = model(**batch).logits.float().cpu()
        return self.validate_logits(records, logits)

    def validate_logits(self, records: Sequence[Labelled], logits: Tensor) -> Validation:
        targets = torch.from_numpy(self.processor.targets(records))
        loss = classification_loss(logits, targets, self.processor.config).mean().item()
        return Validation({"loss": loss} | self.score(records, logits.numpy()), logits.numpy())

    def score(self, records: Sequence[Labelled], outputs: Any) -> Metrics:
        targets = self.processor.target_vectors(records)
        if self.problem_type == REGRESSION:
            return regression_scores([logits[0] for logits in outputs], targets[:, 0].tolist())
        return class_scores([self._chosen(one, 0) for one in outputs], [self._chosen(one, 0.5) for one in targets])

    def _chosen(self, values: np.ndarray, threshold: float) -> list[int]:
        if self.problem_type == SINGLE_LABEL:
            return [int(values.argmax())]
        return np.flatnonzero(values > threshold).tolist()

    def baselines(self, scan: CorpusScan) -> dict[str, Any]:
        if scan.is_cross_validated:
            records = scan.validation
            folds = assign_folds(records)
            splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        else:
            characters = sum(len(text) for record in scan.sample for text in record.texts)
            records = [*scan.validation, *scan.sample[:: 1 + characters // _MAX_CHARACTERS]]
            splits = [(np.arange(len(scan.validation), len(records)), np.arange(len(scan.validation)))]
        texts = [" ".join(record.texts) for record in records]
        logits = _baseline_logits(texts, self.processor.target_vectors(records), splits, self.problem_type)
        return {name: values[: len(scan.validation)] for name, values in logits.items()}

    def judge(self, records: Sequence[Labelled], outputs: Any) -> list[Judgement]:
        if self.problem_type == REGRESSION:  # a number is neither right nor wrong
            return []
        is_single = self.problem_type == SINGLE_LABEL

        def marks(ids: list[int]) -> dict[Any, str]:
            return {0 if is_single else index: self.processor.config.id2label[index] for index in ids}

        judgements = []
        for record, target, logits in zip(records, self.processor.target_vectors(records), outputs, strict=True):
            true, predicted = self._chosen(target, 0.5), self._chosen(logits, 0)
            values = torch.tensor(logits)
            wrong = list({*true} ^ {*predicted} or range(len(logits)))
            sure = values.softmax(0) if is_single else values[wrong].abs().sigmoid()
            judgements.append(Judgement("\n".join(record.texts), marks(true), marks(predicted), sure.max().item()))
        return judgements

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled], traced: bool = False) -> list[Sample]:
        all_logits, _ = logits_of_texts(self.processor, model, [record.texts for record in records])
        samples = []
        for record, logits in zip(records, all_logits, strict=True):
            guess, *_ = result_of(logits, model.config).values()
            sample = Sample.of_line(f"{one_line(record.texts[0])} → {guess} ({record.label})")
            for judgement in self.judge([record], [logits.numpy()]):
                output, expected = (", ".join(marks.values()) for marks in (judgement.predicted, judgement.true))
                sample.frame.update(input=one_line(judgement.text), output=output, expected=expected)
            samples.append(sample)
        return samples


def assign_folds(records: Sequence[Labelled]) -> np.ndarray:
    """Deal the texts of each label into the folds in turn. Equal texts stay together."""
    labels = {record.texts[0]: str(record.label) for record in records}
    order = sorted(labels, key=lambda text: (labels[text], zlib.crc32(text.encode(errors="replace"))))
    folds = {text: index % FOLDS for index, text in enumerate(order)}
    return np.array([folds[record.texts[0]] for record in records])


def _baseline_logits(
    texts: Sequence[str], targets: np.ndarray, splits: Sequence[_Split], problem_type: str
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


@dataclass(frozen=True)
class Balancer:
    """Moves the thresholds, so that rare labels are predicted too (logit adjustment, Menon et al. 2021)."""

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
