"""A label, several labels or a number, for one text or a pair."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from ...configuration.heads import MULTI_LABEL, REGRESSION, SINGLE_LABEL, problem_type_of
from ...data.batching.ragged import Ragged, Table
from ...data.formats.cells import as_number
from ...data.sources.source import Source
from ...errors import TercetError
from ...metrics.scores import class_scores, regression_scores
from ...modeling.losses.loss_terms import classification_loss
from ...modeling.models.bert_heads import TercetBertForSequenceClassification
from ...modeling.models.gpt import TercetGPTForSequenceClassification
from ...tasks.classification.prediction import classify, encode_for_classifier
from ...tasks.classification.reader import Labelled, read_labelled
from ...utils.logging import logger
from .task import Task, label_fields, shortened


class Classification(Task[Labelled]):
    record_type = Labelled
    model_classes = {"bert": TercetBertForSequenceClassification, "gpt": TercetGPTForSequenceClassification}
    criterion = "accuracy"

    def read(self, source: Source, targets: Source | None) -> Iterator[Labelled]:
        return read_labelled(source)

    def texts(self, record: Labelled) -> Sequence[str]:
        return record.texts

    def kinds(self, record: Labelled) -> Iterable[Hashable]:
        return [record.label]

    def config_fields(self, records: Sequence[Labelled]) -> dict[str, Any]:
        problem = self.options.problem_type = self.options.problem_type or _problem(records)
        kind = {"problem_type": problem, "text_pairs": len(records[0].texts) == 2}
        if problem == REGRESSION:
            logger.info(
                f"The labels are numbers to regress on. If they are classes, pass --problem_type {SINGLE_LABEL}."
            )
            return kind | label_fields(["value"])
        found = {name for record in records for name in _names(record, problem)}
        names = sorted(found, key=lambda name: (as_number(name) is None, as_number(name) or 0, name))
        if len(names) < (2 if problem == SINGLE_LABEL else 1):
            raise TercetError(f"A classifier needs two different labels, but the data has only {names}.")
        if len(names) > max(20, (texts := len({record.where for record in records})) // 2) and not self.options.columns:
            raise TercetError(f"{len(names)} different labels for {texts} texts. Name the columns with --columns.")
        logger.info(f"{problem.replace('_', ' ').capitalize()}, {len(names)} labels: {shortened(', '.join(names))}")
        return kind | label_fields(names)

    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Table:
        features = encode_for_classifier(self.tokenizer, self.config, [record.texts for record in records], self.tally)
        table: Table = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["labels"] = np.array([self._target(record) for record in records])
        return table

    def _target(self, record: Labelled) -> Any:
        problem, numbers = problem_type_of(self.config), {name: index for index, name in self.config.id2label.items()}
        if problem == REGRESSION:
            if (value := as_number(record.label)) is None:
                raise TercetError(f"{record.where}: {record.label!r} is not a number to regress on.")
            return np.float32(value)
        names = _names(record, problem)
        if unknown := [name for name in names if name not in numbers]:
            raise TercetError(
                f"{record.where}: the label {unknown[0]!r} is not among those of the training data: "
                f"{shortened(', '.join(numbers))}"
            )
        return (
            numbers[names[0]] if problem == SINGLE_LABEL else np.array([name in names for name in numbers], np.float32)
        )

    def validate(self, model: PreTrainedModel, records: Sequence[Labelled], table: Table) -> dict[str, Any]:
        answers, outputs = [], []
        for _, batch in self.batches(model, table):
            answers.append(batch.pop("labels"))
            outputs.append(model(**batch).logits.float())
        labels, logits = torch.cat(answers).cpu(), torch.cat(outputs).cpu()
        loss = {"loss": classification_loss(logits, labels, self.config).mean().item()}
        problem = problem_type_of(self.config)
        if problem == REGRESSION:
            return loss | regression_scores(logits.flatten().tolist(), labels.tolist())
        if problem == SINGLE_LABEL:
            return loss | class_scores(logits.argmax(-1, keepdim=True).tolist(), labels[:, None].tolist())
        predicted, true = ([row.nonzero().flatten().tolist() for row in marks] for marks in (logits > 0, labels))
        return loss | class_scores(predicted, true)

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled]) -> list[str]:
        results = classify(model, self.tokenizer, [record.texts for record in records])
        said = [result.get("label", result.get("labels", result.get("score"))) for result in results]
        return [
            f"{shortened(record.texts[0])} → {label} ({record.label})"
            for record, label in zip(records, said, strict=True)
        ]


def _problem(records: Sequence[Labelled]) -> str:
    """Lists are several labels. Numbers are classes, unless they have fractions."""
    if any(isinstance(record.label, tuple) for record in records):
        return MULTI_LABEL
    numbers = [as_number(record.label) for record in records]
    return REGRESSION if None not in numbers and any(number % 1 for number in numbers if number) else SINGLE_LABEL


def _names(record: Labelled, problem: str | None) -> Sequence[str]:
    if isinstance(record.label, str):
        return (
            [name.strip() for name in record.label.split(",") if name.strip()]
            if problem == MULTI_LABEL
            else [record.label]
        )
    if problem == SINGLE_LABEL and len(record.label) != 1:
        raise TercetError(f"{record.where}: {len(record.label)} labels, where {SINGLE_LABEL} takes one.")
    return record.label
