"""Reads questions with their contexts and answers."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import QUESTION_ANSWERING
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import Source
from ..base import ModelNeeds, Processor, Task
from ..public_models import Start, starts_for_tuning
from . import SPEC
from .processor import NEGATIVE_EVERY, QuestionAnsweringProcessor
from .reader import Question, read_questions

_SHORT_WINDOWS = {"max_seq_length": 128, "max_windows": 3}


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

    def choose_starts(self, scan: CorpusScan, language: str | None, flops: float, must_take_steps: bool) -> list[Start]:
        """Under a time limit, train on short windows that hold the answer, and read only the likeliest ones."""
        if flops == math.inf:
            return starts_for_tuning(language, self.estimate_tokens(scan, 10_000), flops)
        tokens = (1 + 1 / NEGATIVE_EVERY) * self.estimate_tokens(scan, _SHORT_WINDOWS["max_seq_length"])
        starts = starts_for_tuning(language, tokens, flops, enough_layers=9)
        return [Start(model, options | _SHORT_WINDOWS) for model, options in starts]

    def describe(self, records: Sequence[Question]) -> ModelNeeds:
        config_fields: dict[str, Any] = {"unanswerable_questions": any(record.span is None for record in records)}
        if self.options.max_windows is not None:
            config_fields["max_windows"] = self.options.max_windows
        return ModelNeeds(QUESTION_ANSWERING, 384, config_fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Question]:
        return QuestionAnsweringProcessor(self.options, tokenizer, config, max_length)
