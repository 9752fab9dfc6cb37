"""Turns labelled texts into a classifier's examples, and a teacher's scores into labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...configuration.heads import REGRESSION, SINGLE_LABEL, problem_type_of
from ...configuration.stock_names import IGNORE_INDEX
from ...configuration.task_facts import ClassifierFacts
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...errors import TercetError
from ...utils.logging import logger
from ..base import Processor, one_line
from ..spec import FROZEN
from .encoding import encode_for_classifier
from .labels import label_key, labels_of, value_of
from .reader import Labelled

_TEACHER_WEIGHT = 0.5  # beside the true label


class ClassificationProcessor(Processor[Labelled]):
    @property
    def problem_type(self) -> str:
        return problem_type_of(self.config)

    def encode(self, records: Sequence[Labelled], validation: bool = False) -> Encoded:
        pairs = ClassifierFacts.read(self.config).text_pairs
        if pairs is not None and (odd := next((one for one in records if (len(one.texts) == 2) != pairs), None)):
            given, wanted = ("one text", "a pair") if pairs else ("a pair of texts", "one text")
            raise TercetError(f"{odd.where}: this is {given}, but the model reads {wanted}. Choose with --columns.")
        cut = "head" if self.options.long_texts == "head" else "head_and_tail"
        crop_length = None if validation or self.options.method == FROZEN else self.options.crop_length
        inputs = [record.texts for record in records]
        features, counts = encode_for_classifier(self.tokenizer, self.config, inputs, cut, crop_length)
        if validation and self.options.long_texts == "windows" and not pairs:
            counts.cut.clear()  # the evaluator reads such texts whole
        if validation:
            self._point_out(self.new_labels(records))
        elif self.options.method != FROZEN:  # a stream may bring a label that its first rows lack
            for record in records:
                self.ids_of(list(self.new_labels([record])), record.where)
        table: TokenTable = {name: Ragged.from_rows(own[0][name] for own in features) for name in features[0][0]}
        return Encoded(table | {"labels": self.targets(records)}, counts)

    @cached_property
    def _label_ids(self) -> tuple[dict[str, int], dict[str, int]]:
        """The id of each label: by its name, and by the key that its other spellings have too."""
        by_name = {name: index for index, name in self.config.id2label.items()}
        return by_name, {label_key(name): index for name, index in by_name.items()}

    def ids_of(self, names: Sequence[str], where: str) -> list[int]:
        by_name, by_key = self._label_ids
        ids = [by_name.get(name, by_key.get(label_key(name), -1)) for name in names]
        if -1 in ids:
            raise TercetError(
                f"{where}: the label {names[ids.index(-1)]!r} is not among those of the training data: "
                f"{one_line(', '.join(by_name))}"
            )
        return ids

    def true_labels(self, record: Labelled) -> list[str]:
        """Return a record's labels as the model spells them. A label that the model lacks stays as it is."""
        by_name, by_key = self._label_ids
        names = labels_of(record, self.problem_type)
        return [self.config.id2label.get(by_name.get(name, by_key.get(label_key(name))), name) for name in names]

    def new_labels(self, records: Sequence[Labelled]) -> Counter[str]:
        """Count the labels of the records that the model lacks."""
        labelled = [one for one in records if self.problem_type != REGRESSION and not isinstance(one.label, np.ndarray)]
        return Counter(name for one in labelled for name in self.true_labels(one) if name not in self._label_ids[0])

    @cached_property
    def _pointed_out(self) -> set[str]:
        return set()

    def _point_out(self, new_labels: Counter[str]) -> None:
        """Name each new label once, although a run encodes its validation records several times."""
        if found := [f"{name!r} ({count:,})" for name, count in new_labels.items() if name not in self._pointed_out]:
            logger.warning(f"Rows with a label that the model lacks count as misses: {one_line(', '.join(found), 200)}")
        self._pointed_out.update(new_labels)

    def targets(self, records: Sequence[Labelled]) -> np.ndarray:
        """Return what the model should give for each record: a number, a label's id, or a value for each label.

        A single label that the model lacks has the id that the loss ignores.
        """
        return np.array(list(map(self._target, records)))

    def _target(self, record: Labelled) -> Any:
        if isinstance(record.label, np.ndarray):  # from a teacher
            return record.label
        if self.problem_type == REGRESSION:
            return np.float32(value_of(record))
        ids = [self._label_ids[0].get(name, IGNORE_INDEX) for name in self.true_labels(record)]
        return ids[0] if self.problem_type == SINGLE_LABEL else np.isin(range(self.config.num_labels), ids).astype("f4")

    def target_vectors(self, records: Sequence[Labelled]) -> np.ndarray:
        """Return the targets as (records, labels), in the form of the model's probabilities."""
        targets = self.targets(records)
        if self.problem_type == SINGLE_LABEL:
            return (targets[:, None] == np.arange(self.config.num_labels)).astype(np.float32)
        return targets.reshape(len(records), -1)


class ClassificationStudent:
    learns_from_scores = True

    def __init__(self, processor: ClassificationProcessor) -> None:
        self.processor = processor

    def record(self, texts: Sequence[str], own: Labelled | None, result: Mapping[str, Any] | None) -> Labelled:
        """Give a record the teacher's scores as its label, mixed with its true label if it has one."""
        processor = self.processor
        target = np.zeros(processor.config.num_labels, np.float32)
        if result and processor.problem_type == REGRESSION:
            target[0] = result["score"]
        elif result:
            target[processor.ids_of(list(result["scores"]), "--teacher")] = list(result["scores"].values())
        if own:
            weight = _TEACHER_WEIGHT if result else 0.0
            target = weight * target + (1 - weight) * processor.target_vectors([own])[0]
        return Labelled(tuple(texts), target, own.where if own else "--unlabelled_file")  # type: ignore[arg-type]
