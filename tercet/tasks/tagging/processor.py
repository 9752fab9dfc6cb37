"""Tokenizes and scores tagged sentences."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts
from ...metrics.label_metrics import Judgement, entity_scores
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ..base import Metrics, Predictions, Processor, Validation, one_line
from .edges import EDGES_FIELD, count_inexact, tokenize
from .lookup import look_up_entities
from .prediction import find_entities, tagger_windows
from .spans import parse_spans, tag_spans
from .tags import Tagged, TagSet

_INEXACT = "entities that begin or end inside a token, and so cannot be found exactly"


Entities = list[dict[str, Any]]


class TaggingProcessor(Processor[Tagged]):
    """A record's output is its entities."""

    f1_average = "micro"

    def encode(self, records: Sequence[Tagged], validation: bool = False) -> Encoded:
        """Tag every token of a word, so that all characters of a Chinese word are found. Long texts get windows."""
        tag_set = TagSet(self.config.id2label)
        counts = DataCounts()
        inputs, targets = [], []
        for record in records:
            tokens = tokenize(self.tokenizer, record.text, getattr(self.config, EDGES_FIELD, ()))
            tags = tag_set.encode(_token_tags(record, tokens.offsets))
            unknown = sum(entity.type not in tag_set.entity_types for entity in record.entities())
            counts.skipped["entities of a type that the model lacks"] += unknown
            counts.cut[_INEXACT] += count_inexact(record, tokens)
            for start, end, ids in tagger_windows(self.tokenizer, tokens.ids, self.max_length):
                inputs.append(ids)
                targets.append([IGNORE_INDEX, *tags[start:end], IGNORE_INDEX])
        return Encoded({"input_ids": Ragged.from_rows(inputs), "labels": Ragged.from_rows(targets)}, counts)

    def cache_key(self) -> Any:
        return super().cache_key(), getattr(self.config, EDGES_FIELD, [])

    def taught(self, texts: Sequence[str], record: Tagged | None, result: Mapping[str, Any] | None) -> Tagged:
        assert result
        spans = parse_spans([entity for entity in result["entities"] if entity["word"].strip()])
        return tag_spans(texts[0], spans or (), "--unlabelled_file", DataCounts())

    def validate(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> Validation:
        found = self.outputs(model, records)
        return Validation(super().evaluate(model, records, table) | self.score_outputs(records, found), found)

    def evaluate(self, model: PreTrainedModel, records: Sequence[Tagged], table: TokenTable) -> Metrics:
        return self.validate(model, records, table).metrics

    def outputs(self, model: PreTrainedModel, records: Sequence[Tagged]) -> list[Entities]:
        return find_entities(model, self.tokenizer, [record.text for record in records], batch_size=32)

    def score_outputs(self, records: Sequence[Tagged], outputs: Sequence[Entities]) -> Metrics:
        """Score the entities that `tercet predict` would give, as tags on the file's own words."""
        predicted = [_word_tags(record, entities) for record, entities in zip(records, outputs, strict=True)]
        return entity_scores(predicted, [record.tags for record in records])

    def baselines(self, scan: CorpusScan) -> dict[str, Sequence[Any]]:
        return {"lookup": look_up_entities(scan.sample, scan.validation)}

    def judge(self, records: Sequence[Tagged], outputs: Sequence[Entities]) -> list[Judgement]:
        """The confidence of a sentence is that of its surest wrong entity. It is 0 if entities were only missed."""
        judgements = []
        for record, entities in zip(records, outputs, strict=True):
            guessed = record._replace(tags=_word_tags(record, entities))
            true, predicted = ({(start, end): name for start, end, name in one.entities()} for one in (record, guessed))
            wrong = [one["score"] for one in entities if true.get((one["start"], one["end"])) != one["entity_group"]]
            judgements.append(Judgement(record.text, true, predicted, max(wrong, default=0.0)))  # type: ignore[arg-type]
        return judgements

    @property
    def input_roles(self) -> tuple[str, ...]:
        return ("text",)

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        found = find_entities(model, self.tokenizer, [text for (text,) in inputs], batch_size)
        return Predictions([{"entities": entities} for entities in found], DataCounts())

    def samples(self, model: PreTrainedModel, records: Sequence[Tagged]) -> list[str]:
        found = find_entities(model, self.tokenizer, [record.text for record in records])
        listed = [", ".join(f"{entity['word']}/{entity['entity_group']}" for entity in entities) for entities in found]
        return [f"{one_line(record.text)} → {one_line(text)}" for record, text in zip(records, listed, strict=True)]

    def snapshot(self, model: PreTrainedModel, record: Tagged) -> dict[str, Any] | None:
        guessed = record._replace(tags=_word_tags(record, self.outputs(model, [record])[0]))
        output, expected = (
            ", ".join(f"{record.text[start:end]}/{name}" for start, end, name in one.entities())
            for one in (guessed, record)
        )
        return {"input": one_line(record.text), "output": output, "expected": expected}


def _token_tags(record: Tagged, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Give each of the model's tokens the tag of the word in which it starts. Only a word's first token gets `B-`."""
    word_ends = [end for _, end in record.spans]
    tags = []
    previous_word = None
    for start, _ in offsets:
        word = min(bisect_right(word_ends, start), len(word_ends) - 1)
        tag = record.tags[word]
        tags.append("I-" + tag[2:] if word == previous_word and tag != "O" else tag)
        previous_word = word
    return tags


def _word_tags(record: Tagged, entities: Sequence[dict[str, Any]]) -> list[str]:
    """Give each word the tag of the entity that covers the word's first character."""
    tags = ["O"] * len(record.spans)
    word_starts = [start for start, _ in record.spans]
    for entity in entities:
        words = range(bisect_left(word_starts, entity["start"]), bisect_left(word_starts, entity["end"]))
        for word in words:
            tags[word] = f"{'B' if word == words[0] else 'I'}-{entity['entity_group']}"
    return tags
