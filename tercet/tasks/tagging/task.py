"""Reads tagged sentences, finds their tags, and tokenizes them."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from ...configuration.heads import TOKEN_CLASSIFICATION
from ...data.batching.ragged import Ragged
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts
from ...modeling.losses.loss_terms import IGNORE_INDEX
from ..base import Processor, Survey, Task, read_each
from ..known_labels import knows_most, label_fields, label_names_of
from ..needs import EarlierModel, ModelNeeds, Tuning
from . import SPEC
from .edges import TaggerFacts, count_inexact, find_edges, tokenize
from .evaluator import TaggingEvaluator
from .prediction import TaggingPredictor, tagger_windows
from .reader import read_tagged
from .spans import parse_spans, tag_spans
from .tags import Tagged, TagSet

_INEXACT = "entities that begin or end inside a token, and so cannot be found exactly"


class TaggingProcessor(Processor[Tagged]):
    def encode(self, records: Sequence[Tagged], validation: bool = False) -> Encoded:
        """Tag every token of a word, so that all characters of a Chinese word are found. Long texts get windows."""
        tag_set = TagSet(self.config.id2label)
        edges = TaggerFacts.read(self.config).tercet_entity_edges
        counts = DataCounts()
        inputs, targets = [], []
        for record in records:
            tokens = tokenize(self.tokenizer, record.text, edges)
            tags = tag_set.encode(_token_tags(record, tokens.offsets))
            unknown = sum(entity.type not in tag_set.entity_types for entity in record.entities())
            counts.skipped["entities of a type that the model lacks"] += unknown
            counts.cut[_INEXACT] += count_inexact(record, tokens)
            for start, end, ids in tagger_windows(self.tokenizer, tokens.ids, self.max_length):
                inputs.append(ids)
                targets.append([IGNORE_INDEX, *tags[start:end], IGNORE_INDEX])
        return Encoded({"input_ids": Ragged.from_rows(inputs), "labels": Ragged.from_rows(targets)}, counts)

    def cache_key(self) -> Any:
        return super().cache_key(), TaggerFacts.read(self.config)


class TaggingStudent:
    learns_from_scores = False

    def __init__(self, processor: TaggingProcessor) -> None:
        self.processor = processor

    def record(self, texts: Sequence[str], own: Tagged | None, result: Mapping[str, Any] | None) -> Tagged:
        assert result
        spans = parse_spans([entity for entity in result["entities"] if entity["word"].strip()])
        return tag_spans(texts[0], spans or (), "--unlabelled_file", DataCounts())


class TaggingTask(Task[Tagged]):
    spec = SPEC
    record_type = Tagged
    processor = TaggingProcessor
    evaluator = TaggingEvaluator
    predictor = TaggingPredictor
    student = TaggingStudent

    def read(self, split: Split) -> RecordPass:
        return read_each(split, read_tagged)

    def texts(self, record: Tagged) -> Sequence[str]:
        return [record.text]

    def view(self, record: Tagged) -> RecordView:
        entity_types = [tag[2:] for tag in record.tags if tag.startswith("B-")]
        return RecordView([record.text], record.text, record.text, entity_types)

    def preview(self, survey: Survey) -> dict[str, Any]:
        return survey.summary(_show)

    def tuning(self, scan: CorpusScan) -> Tuning:
        return Tuning(enough_layers=9)

    def describe(self, records: Sequence[Tagged], earlier: EarlierModel | None = None) -> ModelNeeds:
        """Ask for `B-` and `I-` tags, whatever the file's scheme, since the stock pipeline groups no others."""
        entity_types = sorted({tag[2:] for record in records for tag in record.tags if tag != "O"})
        tags = ["O", *(f"{prefix}-{entity_type}" for entity_type in entity_types for prefix in "BI")]
        if earlier and knows_most(known := label_names_of(earlier.config), tags):
            tags = list(dict.fromkeys([*known, *tags]))  # also the types that the data lacks
        facts = TaggerFacts(find_edges(records))
        return ModelNeeds(TOKEN_CLASSIFICATION, config_fields=label_fields(tags) | facts.to_fields())


def _show(record: Tagged) -> dict[str, Any]:
    """Show the entities and the tags. Where each word is an entity of its own, the tags are shown without `B-`."""
    entities = [
        {"text": record.text[start:end], "type": entity_type, "start": start, "end": end}
        for start, end, entity_type in record.entities()
    ]
    tags_words = len(entities) == len(record.tags) > 1
    tags = [entity["type"] for entity in entities] if tags_words else list(record.tags)
    return {"text": record.text, "entities": entities, "tags": tags}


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
