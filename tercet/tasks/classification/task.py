"""Reads, tokenizes and scores labelled texts."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL, problem_type_of
from ...data.batching.ragged import Ragged, Table
from ...data.corpus.interfaces import Encoded
from ...data.corpus.run_sources import RunSources
from ...data.corpus.scan import CorpusScan
from ...data.formats.cells import as_number
from ...data.sources.source import Source
from ...errors import TercetError
from ...metrics.label_metrics import class_scores, regression_scores
from ...modeling.losses.loss_terms import classification_loss
from ...utils.iteration import chunks
from ...utils.logging import logger
from ..base import Metrics, ModelNeeds, Processor, Task, label_fields, one_line
from . import SPEC
from .prediction import classify, encode_for_classifier
from .reader import Labelled, read_inputs, read_labelled

_TEXTS_AT_ONCE = 512


class ClassificationTask(Task[Labelled]):
    spec = SPEC
    record_type = Labelled

    def read(self, source: Source, targets: Source | None) -> Iterator[Labelled]:
        return read_labelled(source)

    def texts(self, record: Labelled) -> Sequence[str]:
        return record.texts

    def labels(self, record: Labelled) -> Iterable[Hashable]:
        return [record.label]

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Scan, and choose the problem type. So many labels that they must be the wrong column are refused."""
        scan = super().scan(sources, streaming)
        records = scan.sample + scan.label_examples
        problem_type = self.options.problem_type or _guess_problem_type(records)
        if problem_type != REGRESSION and not sources.training[0][0].columns:
            labels = len(_label_names(records, problem_type))
            texts = len({record.where for record in records})
            if labels > max(20, texts // 2):
                raise TercetError(f"{labels} different labels for {texts} texts. Name the columns with --columns.")
        return replace(scan, chosen_options={"problem_type": problem_type})

    def describe(self, records: Sequence[Labelled]) -> ModelNeeds:
        problem_type = self.options.problem_type
        if problem_type == REGRESSION:
            names = ["value"]
            logger.info(f"The labels are numbers, so this is regression. For classes: --problem_type {SINGLE_LABEL}")
        else:
            names = _label_names(records, problem_type)
            if len(names) < (2 if problem_type == SINGLE_LABEL else 1):
                raise TercetError(f"A classifier needs two different labels, but the data has only {names}.")
            kind = problem_type.replace("_", " ").capitalize()
            logger.info(f"{kind}, {len(names)} labels: {one_line(', '.join(names))}")
        config_fields = {"problem_type": problem_type, "text_pairs": len(records[0].texts) == 2, **label_fields(names)}
        return ModelNeeds(SEQUENCE_CLASSIFICATION, config_fields=config_fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Labelled]:
        return ClassificationProcessor(self.options, tokenizer, config, max_length)


class ClassificationProcessor(Processor[Labelled]):
    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Encoded:
        features, counts = encode_for_classifier(self.tokenizer, self.config, [record.texts for record in records])
        table: Table = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        label_ids = {name: index for index, name in self.config.id2label.items()}
        table["labels"] = np.array([self._target(record, label_ids) for record in records])
        return Encoded(table, counts)

    def _target(self, record: Labelled, label_ids: dict[str, int]) -> Any:
        """Return what the model should give for a record: a number, a label's id, or a 0 or 1 for each label."""
        problem_type = problem_type_of(self.config)
        if problem_type == REGRESSION:
            if (value := as_number(record.label)) is None:
                raise TercetError(f"{record.where}: {record.label!r} is not a number, which regression needs.")
            return np.float32(value)
        names = _labels_of(record, problem_type)
        if unknown := [name for name in names if name not in label_ids]:
            raise TercetError(
                f"{record.where}: the label {unknown[0]!r} is not among those of the training data: "
                f"{one_line(', '.join(label_ids))}"
            )
        if problem_type == SINGLE_LABEL:
            return label_ids[names[0]]
        return np.array([name in names for name in label_ids], np.float32)

    def evaluate(self, model: PreTrainedModel, records: Sequence[Labelled], table: Table) -> Metrics:
        batch_labels, batch_logits = [], []
        for _, batch in self.batches(model, table):
            batch_labels.append(batch.pop("labels"))
            batch_logits.append(model(**batch).logits.float())
        labels = torch.cat(batch_labels).cpu()
        logits = torch.cat(batch_logits).cpu()
        loss = {"loss": classification_loss(logits, labels, self.config).mean().item()}
        problem_type = problem_type_of(self.config)
        if problem_type == REGRESSION:
            return loss | regression_scores(logits.flatten().tolist(), labels.tolist())
        if problem_type == SINGLE_LABEL:
            return loss | class_scores(logits.argmax(-1, keepdim=True).tolist(), labels[:, None].tolist())
        predicted, true = ([row.nonzero().flatten().tolist() for row in marks] for marks in (logits > 0, labels))
        return loss | class_scores(predicted, true)

    def predict(self, model: PreTrainedModel, source: Source, batch_size: int) -> Iterator[dict[str, Any]]:
        inputs = read_inputs(source, pairs=getattr(self.config, "text_pairs", False))
        for chunk in chunks(inputs, _TEXTS_AT_ONCE):
            results, counts = classify(model, self.tokenizer, chunk, batch_size)
            source.counts.cut += counts.cut
            yield from results

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled]) -> list[str]:
        results, _ = classify(model, self.tokenizer, [record.texts for record in records])
        guesses = [result.get("label", result.get("labels", result.get("score"))) for result in results]
        return [
            f"{one_line(record.texts[0])} → {guess} ({record.label})"
            for record, guess in zip(records, guesses, strict=True)
        ]


def _guess_problem_type(records: Sequence[Labelled]) -> str:
    """Take lists for several labels, and numbers for classes unless some of them have a fraction."""
    if any(isinstance(record.label, tuple) for record in records):
        return MULTI_LABEL
    numbers = [as_number(record.label) for record in records]
    return REGRESSION if None not in numbers and any(number % 1 for number in numbers if number) else SINGLE_LABEL


def _label_names(records: Sequence[Labelled], problem_type: str) -> list[str]:
    """Return the different labels: numbers first, by value, and then the others in alphabetical order."""
    names = {name for record in records for name in _labels_of(record, problem_type)}
    return sorted(names, key=lambda name: (as_number(name) is None, as_number(name) or 0, name))


def _labels_of(record: Labelled, problem_type: str) -> Sequence[str]:
    if isinstance(record.label, str) and problem_type == MULTI_LABEL:
        return [name.strip() for name in record.label.split(",") if name.strip()]
    if isinstance(record.label, str):
        return [record.label]
    if problem_type == SINGLE_LABEL and len(record.label) != 1:
        raise TercetError(f"{record.where}: {len(record.label)} labels, where {SINGLE_LABEL} takes one.")
    return record.label
