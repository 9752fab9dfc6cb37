"""Reads tagged sentences, and finds their tags."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import TOKEN_CLASSIFICATION
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import Source
from ..base import ModelNeeds, Processor, Task, label_fields
from ..known_labels import knows_most, label_names_of
from ..public_models import Start, starts_for_tuning
from . import SPEC
from .edges import EDGES_FIELD, find_edges
from .processor import TaggingProcessor
from .reader import read_tagged
from .tags import Tagged


class TaggingTask(Task[Tagged]):
    spec = SPEC
    record_type = Tagged

    def read(self, source: Source, targets: Source | None) -> Iterator[Tagged]:
        return read_tagged(source)

    def texts(self, record: Tagged) -> Sequence[str]:
        return [record.text]

    def show(self, record: Tagged) -> dict[str, Any]:
        """Show the entities and the tags. Where each word is an entity of its own, the tags are shown without `B-`."""
        entities = [
            {"text": record.text[start:end], "type": entity_type, "start": start, "end": end}
            for start, end, entity_type in record.entities()
        ]
        tags_words = len(entities) == len(record.tags) > 1
        tags = [entity["type"] for entity in entities] if tags_words else list(record.tags)
        return {"text": record.text, "entities": entities, "tags": tags}

    def label_names(self, record: Tagged) -> Iterable[str]:
        return [entity.type for entity in record.entities()]

    def labels(self, record: Tagged) -> Iterable[Hashable]:
        return record.tags

    def choose_starts(self, scan: CorpusScan, language: str | None, flops: float, must_take_steps: bool) -> list[Start]:
        return starts_for_tuning(language, self.estimate_tokens(scan, 512), flops, enough_layers=9)

    def describe(self, records: Sequence[Tagged]) -> ModelNeeds:
        """Ask for `B-` and `I-` tags, whatever the file's scheme, since the stock pipeline groups no others."""
        entity_types = sorted({tag[2:] for record in records for tag in record.tags if tag != "O"})
        tags = ["O", *(f"{prefix}-{entity_type}" for entity_type in entity_types for prefix in "BI")]
        if self.earlier and knows_most(known := label_names_of(self.earlier.config), tags):
            tags = list(dict.fromkeys([*known, *tags]))  # also the types that the data lacks
        return ModelNeeds(TOKEN_CLASSIFICATION, config_fields=label_fields(tags) | {EDGES_FIELD: find_edges(records)})

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Tagged]:
        return TaggingProcessor(self.options, tokenizer, config, max_length)
