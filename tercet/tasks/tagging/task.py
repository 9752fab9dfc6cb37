"""Reads tagged sentences, and finds their tags."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import TOKEN_CLASSIFICATION
from ...data.sources.source import Source
from ..base import ModelNeeds, Processor, Task, label_fields
from . import SPEC
from .processor import TaggingProcessor
from .reader import Tagged, read_tagged


class TaggingTask(Task[Tagged]):
    spec = SPEC
    record_type = Tagged

    def read(self, source: Source, targets: Source | None) -> Iterator[Tagged]:
        return read_tagged(source)

    def texts(self, record: Tagged) -> Sequence[str]:
        return [record.text]

    def labels(self, record: Tagged) -> Iterable[Hashable]:
        return record.tags

    def describe(self, records: Sequence[Tagged]) -> ModelNeeds:
        """Ask for `B-` and `I-` tags, whatever the file's scheme, since the stock pipeline groups no others."""
        entity_types = sorted({tag[2:] for record in records for tag in record.tags if tag != "O"})
        tags = ["O", *(f"{prefix}-{entity_type}" for entity_type in entity_types for prefix in "BI")]
        return ModelNeeds(TOKEN_CLASSIFICATION, config_fields=label_fields(tags))

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Tagged]:
        return TaggingProcessor(self.options, tokenizer, config, max_length)
