"""Tokenizes and scores labelled texts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from ...configuration.heads import REGRESSION, SINGLE_LABEL, problem_type_of
from ...data.batching.ragged import Ragged, Table
from ...data.corpus.interfaces import Encoded
from ...errors import TercetError
from ...metrics.label_metrics import class_scores, regression_scores
from ...modeling.losses.loss_terms import classification_loss
from ..base import Metrics, Predictions, Processor, one_line
from .labels import label_key, labels_of, value_of
from .prediction import classify, encode_for_classifier
from .reader import Labelled


class ClassificationProcessor(Processor[Labelled]):
    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Encoded:
        if hasattr(self.config, "text_pairs"):
            self._check_number_of_texts(records)
        features, counts = encode_for_classifier(self.tokenizer, self.config, [record.texts for record in records])
        table: Table = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["labels"] = np.array(list(map(self.target, records)))
        return Encoded(table, counts)

    def _check_number_of_texts(self, records: Sequence[Labelled]) -> None:
        if odd := next((record for record in records if len(record.texts) != len(self.input_roles)), None):
            given, wanted = ("one text", "a pair") if self.config.text_pairs else ("a pair of texts", "one text")
            raise TercetError(f"{odd.where}: this is {given}, but the model reads {wanted}. Choose with --columns.")

    @cached_property
    def _label_ids(self) -> tuple[dict[str, int], dict[str, int]]:
        """The id of each label: by its name, and by the key that its other spellings have too."""
        by_name = {name: index for index, name in self.config.id2label.items()}
        return by_name, {label_key(name): index for name, index in by_name.items()}

    def target(self, record: Labelled) -> Any:
        """Return what the model should give for a record: a number, a label's id, or a 0 or 1 for each label."""
        problem_type = problem_type_of(self.config)
        if problem_type == REGRESSION:
            return np.float32(value_of(record))
        by_name, by_key = self._label_ids
        names = labels_of(record, problem_type)
        ids = [by_name.get(name, by_key.get(label_key(name))) for name in names]
        if None in ids:
            raise TercetError(
                f"{record.where}: the label {names[ids.index(None)]!r} is not among those of the training data: "
                f"{one_line(', '.join(by_name))}"
            )
        if problem_type == SINGLE_LABEL:
            return ids[0]
        return np.array([index in ids for index in range(self.config.num_labels)], np.float32)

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

    @property
    def input_roles(self) -> tuple[str, ...]:
        return ("text", "text_pair") if getattr(self.config, "text_pairs", False) else ("text",)

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        return Predictions(*classify(model, self.tokenizer, inputs, batch_size))

    def samples(self, model: PreTrainedModel, records: Sequence[Labelled]) -> list[str]:
        results, _ = classify(model, self.tokenizer, [record.texts for record in records])
        guesses = [result.get("label", result.get("labels", result.get("score"))) for result in results]
        return [
            f"{one_line(record.texts[0])} → {guess} ({record.label})"
            for record, guess in zip(records, guesses, strict=True)
        ]
