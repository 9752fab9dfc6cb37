"""Reads the examples of an embedding model, and checks that they can teach it something."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...data.corpus.interfaces import RecordPass
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import Source
from ...errors import TercetError
from ...utils.logging import logger
from ..base import ModelNeeds, Processor, Task
from ..public_models import EMBEDDERS, FOR_SIMILARITY, FOR_VECTORS, Start, starts_for_tuning
from . import ENCODER, SPEC
from .processor import EmbeddingProcessor
from .reader import Example, read_examples
from .vectors import check_can_embed


class EmbeddingTask(Task[Example]):
    spec = SPEC
    record_type = Example

    def read(self, source: Source, targets: Source | None) -> Iterator[Example]:
        return read_examples(source)

    def read_split(self, split: Split) -> RecordPass:
        records, counts = super().read_split(split)
        return RecordPass(_of_one_kind(records), counts)

    def texts(self, record: Example) -> Sequence[str]:
        return record.texts

    def show(self, record: Example) -> dict[str, Any]:
        shown = {"texts": list(record.texts), "score": record.score, "label": record.label}
        return {name: value for name, value in shown.items() if value is not None}

    def label_names(self, record: Example) -> Iterable[str]:
        return () if record.label is None else [record.label]

    def split_key(self, record: Example, index: int) -> str:
        return record.group or record.texts[0]

    def choose_starts(self, scan: CorpusScan, language: str | None, flops: float, must_take_steps: bool) -> list[Start]:
        table = FOR_VECTORS if scan.sample[0].score is None else FOR_SIMILARITY
        tokens = self.estimate_tokens(scan, 512)
        return starts_for_tuning(language, tokens, flops, enough_layers=6, table=table, kept_whole=EMBEDDERS)

    def describe(self, records: Sequence[Example]) -> ModelNeeds:
        first = records[0]
        if first.score is not None and len({record.score for record in records}) == 1:
            raise TercetError(
                f"Every pair has the score {first.score:g}. If all pairs match, name the two texts with --columns."
            )
        if first.label is not None and len({record.label for record in records}) == 1:
            raise TercetError(f"Every text has the label {first.label!r}. Name only the text's column with --columns.")
        loss = "in-batch negatives" if first.score is None else "CoSENT"
        logger.info(f"The data is {first.kind}, which are learnt with {loss}.")
        return ModelNeeds(ENCODER, config_fields={"classifier_pooling": "cls"})  # which has no unused pooler

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Example]:
        check_can_embed(config)
        return EmbeddingProcessor(self.options, tokenizer, config, max_length)


def _of_one_kind(records: Iterator[Example]) -> Iterator[Example]:
    first = None
    for record in records:
        first = first or record
        if record.kind != first.kind:
            raise TercetError(
                f"{record.where} has {record.kind}, but {first.where} has {first.kind}. Give one kind at a time."
            )
        yield record
