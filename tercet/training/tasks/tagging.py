"""Finding entities: a tag for each token."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, Table
from ...data.sources.source import Source
from ...metrics.scores import entity_scores
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ...modeling.models.bert_heads import TercetBertForTokenClassification
from ...tasks.tagging.prediction import find_entities, tagger_windows
from ...tasks.tagging.reader import Tagged, read_tagged
from .task import Task, label_fields, shortened


class Tagging(Task[Tagged]):
    record_type = Tagged
    model_classes = {"bert": TercetBertForTokenClassification}
    criterion = "f1"

    def read(self, source: Source, targets: Source | None) -> Iterator[Tagged]:
        return read_tagged(source)

    def texts(self, record: Tagged) -> Sequence[str]:
        return [record.text]

    def kinds(self, record: Tagged) -> Iterable[Hashable]:
        return record.tags

    def config_fields(self, records: Sequence[Tagged]) -> dict[str, Any]:
        """Only `B-` and `I-`, whatever the file's scheme: the stock pipeline groups no other tags."""
        kinds = sorted({tag[2:] for record in records for tag in record.tags if tag != "O"})
        return label_fields(["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")])

    def encode(self, records: Sequence[Tagged], validation: bool = False) -> Table:
        """Every piece of a word is tagged, so that a Chinese word's characters are all found. Nothing is cut."""
        numbers = {tag: index for index, tag in self.config.id2label.items()}
        inputs, targets = [], []
        for record in records:
            encoded, windows = tagger_windows(self.tokenizer, record.text, self.length)
            tags = [numbers.get(tag, IGNORE_INDEX) for tag in _tags_at(record, encoded["offset_mapping"])]
            self.tally.skipped["entities of a type that the model lacks"] += sum(
                tag[0] == "B" and tag not in numbers for tag in record.tags
            )
            for start, end, ids in windows:
                inputs.append(ids)
                targets.append([IGNORE_INDEX, *tags[start:end], IGNORE_INDEX])
        return {"input_ids": Ragged.from_rows(inputs), "labels": Ragged.from_rows(targets)}

    def validate(self, model: PreTrainedModel, records: Sequence[Tagged], table: Table) -> dict[str, Any]:
        """Scores what `tercet predict` would say, brought back to the file's own tokens."""
        found = find_entities(model, self.tokenizer, [record.text for record in records])
        predicted = [_tags_of(record, entities) for record, entities in zip(records, found, strict=True)]
        true = [list(record.tags) for record in records]
        return super().validate(model, records, table) | entity_scores(predicted, true)

    def samples(self, model: PreTrainedModel, records: Sequence[Tagged]) -> list[str]:
        found = find_entities(model, self.tokenizer, [record.text for record in records])
        listed = [", ".join(f"{entity['word']}/{entity['entity_group']}" for entity in entities) for entities in found]
        return [f"{shortened(record.text)} → {shortened(text)}" for record, text in zip(records, listed, strict=True)]


def _tags_at(record: Tagged, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """The tag of each of the model's tokens: that of the word where it starts. Only a word's first piece is `B-`."""
    ends = [end for _, end in record.spans]
    tags, previous = [], None
    for start, _ in offsets:
        word = min(bisect_right(ends, start), len(ends) - 1)
        tag = record.tags[word]
        tags.append("I-" + tag[2:] if word == previous and tag != "O" else tag)
        previous = word
    return tags


def _tags_of(record: Tagged, entities: Sequence[dict[str, Any]]) -> list[str]:
    """A word belongs to the entity that covers its first character."""
    tags = ["O"] * len(record.spans)
    starts = [start for start, _ in record.spans]
    for entity in entities:
        words = range(bisect_right(starts, entity["start"] - 1), bisect_right(starts, entity["end"] - 1))
        for word in words:
            tags[word] = f"{'B' if word == words[0] else 'I'}-{entity['entity_group']}"
    return tags
