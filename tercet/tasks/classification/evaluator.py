"""Scores a classifier's logits, and those of simple methods."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from transformers import PreTrainedModel

from ...configuration.heads import REGRESSION, SINGLE_LABEL
from ...data.batching.ragged import TokenTable
from ...data.corpus.scan import CorpusScan
from ...metrics.label_metrics import Judgement, class_scores, regression_scores
from ...modeling.losses.loss_terms import classification_loss
from ...tokenization.long_texts import both_ends
from ...utils.iteration import chunks
from ..base import Evaluator, Sample, one_line
from ..batches import validation_batches
from ..needs import Metrics, Validation
from ..torch_engine import TorchEngine
from .linear_models import baseline_logits
from .logits import logits_of_texts, results_of
from .processor import ClassificationProcessor
from .reader import Labelled
from .readouts import recorded_vectors

FOLDS = 5
_MAX_CHARACTERS = 6_000_000  # of training text for a model of n-grams, which needs about 200 bytes for each
_ROWS_AT_ONCE = 1024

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
            return self.validate_logits(records, torch.from_numpy(self._logits(model, records)))
        logits = torch.empty(len(records), model.config.num_labels)
        vectors = torch.empty(len(records), model.config.hidden_size)
        for rows, batch in validation_batches(self.processor, model, table):
            del batch["labels"]
            with recorded_vectors(model) as found:
                logits[rows] = model(**batch).logits.float().cpu()
            if len(found) == 1 and found[0].shape == vectors[rows].shape:  # a user's subclass may have another head
                vectors[rows] = found[0]
            else:
                vectors[rows] = torch.nan
        return self.validate_logits(records, logits)._replace(vectors=None if vectors.isnan().any() else vectors)

    def _logits(self, model: PreTrainedModel, records: Sequence[Labelled]) -> np.ndarray:
        engine = TorchEngine(model, self.processor.tokenizer)
        return logits_of_texts(engine, [record.texts for record in records], self.processor.options.long_texts)

    def validate_logits(self, records: Sequence[Labelled], logits: Tensor) -> Validation:
        targets = torch.from_numpy(self.processor.targets(records))
        loss = classification_loss(logits, targets, self.processor.config).mean().item()
        return Validation({"loss": loss} | self.score(records, logits.numpy()), logits.numpy())

    def score(self, records: Sequence[Labelled], outputs: Any) -> Metrics:
        if self.problem_type == REGRESSION:
            return regression_scores([logits[0] for logits in outputs], self.processor.targets(records).tolist())
        predicted: list[Any] = [self._names(one) for one in outputs]
        true: list[Any] = [self.processor.true_labels(record) for record in records]
        return class_scores(predicted, true)

    def _chosen(self, logits: np.ndarray) -> list[int]:
        return [int(logits.argmax())] if self.problem_type == SINGLE_LABEL else np.flatnonzero(logits > 0).tolist()

    def _names(self, logits: np.ndarray) -> list[str]:
        return [self.processor.config.id2label[index] for index in self._chosen(logits)]

    def baselines(self, scan: CorpusScan) -> dict[str, Any]:
        if scan.is_cross_validated:
            records, splits = scan.validation, fold_splits(scan.validation)
        else:
            records = [*scan.validation, *within_characters(scan.sample)]
            splits = [(np.arange(len(scan.validation), len(records)), np.arange(len(scan.validation)))]
        texts = [" ".join(map(both_ends, record.texts)) for record in records]
        return baseline_logits(texts, sparse_targets(self.processor, records), splits, self.problem_type)

    def judge(self, records: Sequence[Labelled], outputs: Any) -> list[Judgement]:
        if self.problem_type == REGRESSION:  # a number is neither right nor wrong
            return []
        is_single = self.problem_type == SINGLE_LABEL

        def marks(names: list[str]) -> dict[Any, str]:
            places = {name: (self.processor.config.label2id or {}).get(name, math.inf) for name in names}
            return {0 if is_single else name: name for name in sorted(places, key=places.__getitem__)}

        judgements = []
        for record, target, logits in zip(records, self.processor.target_vectors(records), outputs, strict=True):
            true, predicted = marks(self.processor.true_labels(record)), marks(self._names(logits))
            values = torch.tensor(logits)
            wrong = list({*np.flatnonzero(target)} ^ {*self._chosen(logits)} or range(len(logits)))
            sure = values.softmax(0) if is_single else values[wrong].abs().sigmoid()
            judgements.append(Judgement("\n".join(record.texts), true, predicted, sure.max().item()))
        return judgements

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled], traced: bool = False) -> list[Sample]:
        samples = []
        for record, logits in zip(records, self._logits(model, records), strict=True):
            guess, *_ = results_of(logits[None], model.config)[0].values()
            sample = Sample.of_line(f"{one_line(record.texts[0])} → {guess} ({record.label})")
            for judgement in self.judge([record], [logits]):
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


def fold_splits(records: Sequence[Labelled]) -> list[_Split]:
    """Return a split for each fold. If all records have the same text, they are fitted and predicted together."""
    folds = assign_folds(records)
    if not folds.any():
        return [(np.arange(len(records)), np.arange(len(records)))]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def within_characters(records: Sequence[Labelled]) -> Sequence[Labelled]:
    """Return all records, or evenly spaced ones if a model of n-grams cannot hold all."""
    characters = sum(len(both_ends(text)) for record in records for text in record.texts)
    return records[:: 1 + characters // _MAX_CHARACTERS]


def sparse_targets(processor: ClassificationProcessor, records: Sequence[Labelled]) -> sparse.csr_array:
    """Return `target_vectors` in a form that many rows with many labels fit into."""
    has_vectors = processor.targets(records[:1]).ndim == 2  # as a teacher's labels are
    vectors_of = processor.targets if has_vectors else processor.target_vectors
    parts = [sparse.csr_array(vectors_of(some)) for some in chunks(records, _ROWS_AT_ONCE)]
    return sparse.vstack(parts, "csr", float)
