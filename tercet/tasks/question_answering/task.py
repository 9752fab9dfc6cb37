"""Reads questions with their contexts and answers."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import QUESTION_ANSWERING
from ...data.sources.source import Source
from ..base import ModelNeeds, Processor, Task
from . import SPEC
from .processor import QuestionAnsweringProcessor
from .reader import Question, read_questions


class QuestionAnsweringTask(Task[Question]):
    spec = SPEC
    record_type = Question

    def read(self, source: Source, targets: Source | None) -> Iterator[Question]:
        return read_questions(source)

    def texts(self, record: Question) -> Sequence[str]:
        return [record.context, record.question]

    def show(self, record: Question) -> dict[str, Any]:
        answer = "" if record.span is None else record.context[slice(*record.span)]
        return {"question": record.question, "context": record.context, "answer": answer}

    def label_names(self, record: Question) -> Iterable[str]:
        return ["unanswerable" if record.span is None else "answerable"]

    def labels(self, record: Question) -> Iterable[Hashable]:
        return self.label_names(record)

    def describe(self, records: Sequence[Question]) -> ModelNeeds:
        config_fields = {"unanswerable_questions": any(record.span is None for record in records)}
        return ModelNeeds(QUESTION_ANSWERING, 384, config_fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Question]:
        return QuestionAnsweringProcessor(self.options, tokenizer, config, max_length)
