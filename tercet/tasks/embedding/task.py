"""Reads the examples of an embedding model, and checks that they can teach it something."""

from collections.abc import Iterator, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...data.corpus.interfaces import RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...errors import TercetError
from ...options.fields import without_none
from ...utils.logging import logger
from ..base import Processor, Survey, Task, read_each
from ..needs import EarlierModel, ModelNeeds, Tuning
from . import ENCODER, SPEC
from .evaluator import EmbeddingEvaluator
from .processor import EmbeddingProcessor
from .reader import Example, read_examples
from .vectors import check_can_embed


class EmbeddingTask(Task[Example]):
    spec = SPEC
    record_type = Example
    processor = EmbeddingProcessor
    evaluator = EmbeddingEvaluator

    def read(self, split: Split) -> RecordPass:
        records, counts = read_each(split, read_examples)
        return RecordPass(_of_one_kind(records), counts)

    def texts(self, record: Example) -> Sequence[str]:
        return record.texts

    def view(self, record: Example) -> RecordView:
        labels = () if record.label is None else [record.label]
        return RecordView(record.texts, record.group or record.texts[0], record.texts, labels)

    def preview(self, survey: Survey) -> dict[str, Any]:
        return survey.summary(lambda one: without_none({"texts": [*one.texts], "score": one.score, "label": one.label}))

    def tuning(self, scan: CorpusScan) -> Tuning:
        return Tuning("vectors" if scan.sample[0].score is None else "similarity", enough_layers=6)

    def describe(self, records: Sequence[Example], earlier: EarlierModel | None = None) -> ModelNeeds:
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
        return super().bind(tokenizer, config, max_length)


def _of_one_kind(records: Iterator[Example]) -> Iterator[Example]:
    first = None
    for record in records:
        first = first or record
        if record.kind != first.kind:
            raise TercetError(
                f"{record.where} has {record.kind}, but {first.where} has {first.kind}. Give one kind at a time."
            )
        yield record
