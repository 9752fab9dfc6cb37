"""Tokenizes and scores questions with their contexts."""

import re
import warnings
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts
from ...metrics.text_metrics import answer_scores
from ...pipelines.question_answering import (
    QuestionAnsweringPipeline,
    ScoredContext,
    Window,
    answer_windows,
    best_windows,
)
from ..base import Metrics, Predictions, Processor, Validation, one_line
from .reader import Question

NEGATIVE_EVERY = 4  # under --max_windows, one in so many questions is also trained on a window without its answer


class QuestionAnsweringProcessor(Processor[Question]):
    def encode(self, records: Sequence[Question], validation: bool = False) -> Encoded:
        """Make an example of each window of a context. One that lacks the whole answer is taught to give `[CLS]`."""
        counts = DataCounts()
        features, positions = [], []
        for record in records:
            windows = self._windows(record)
            if windows[0].question_was_cut:
                counts.cut["questions longer than half of --max_seq_length"] += 1
            if record.span and all(window.positions(*record.span) == (0, 0) for window in windows):
                counts.cut["answers that no window holds whole"] += 1
            span = record.span
            if self.max_windows and not validation:
                windows, span = _to_learn(record, windows)
            else:
                windows = best_windows(windows, self.max_windows)
            features += [window.features() for window in windows]
            positions += [window.positions(*span) if span else (0, 0) for window in windows]
        table: TokenTable = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["start_positions"], table["end_positions"] = np.array(positions).T
        return Encoded(table, counts)

    @property
    def max_windows(self) -> int:
        given = self.options.max_windows
        return getattr(self.config, "max_windows", 0) if given is None else given

    def cache_key(self) -> Any:
        return super().cache_key(), self.max_windows

    def evaluate(self, model: PreTrainedModel, records: Sequence[Question], table: TokenTable) -> Metrics:
        return self.validate(model, records, table).metrics

    def outputs(self, model: PreTrainedModel, records: Sequence[Question]) -> Sequence[str]:
        return self.validate(model, records, self.encode_validation(records).table).outputs

    def score_outputs(self, records: Sequence[Question], outputs: Sequence[str]) -> Metrics:
        return answer_scores(list(outputs), [record.answers for record in records])

    def baselines(self, scan: CorpusScan) -> dict[str, Sequence[Any]]:
        return {"best_sentence": list(map(_best_sentence, scan.validation))}

    def validate(self, model: PreTrainedModel, records: Sequence[Question], table: TokenTable) -> Validation:
        """Take the loss and the answers from one forward pass, since contexts are long."""
        contexts = [ScoredContext(one.context, best_windows(self._windows(one), self.max_windows)) for one in records]
        windows = [(context, number) for context in contexts for number in range(len(context.windows))]
        total_loss = 0.0
        for rows, batch in self.batches(model, table):
            spans = zip(batch.pop("start_positions").tolist(), batch.pop("end_positions").tolist(), strict=True)
            output = model(**batch)
            logits = zip(output.start_logits.float().cpu(), output.end_logits.float().cpu(), strict=True)
            for row, (start, end), padded_logits in zip(rows, spans, logits, strict=True):
                context, number = windows[row]
                start_logits, end_logits = context.store_logits(number, *padded_logits)
                total_loss -= float(start_logits.log_softmax(0)[start] + end_logits.log_softmax(0)[end]) / 2
        allow_no_answer = getattr(self.config, "unanswerable_questions", False)
        answers = [context.answers(allow_no_answer=allow_no_answer)[0]["answer"] for context in contexts]
        return Validation({"loss": total_loss / len(windows)} | self.score_outputs(records, answers), answers)

    @property
    def input_roles(self) -> tuple[str, ...]:
        return ("question", "context")

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        questions = (dict(zip(self.input_roles, texts, strict=True)) for texts in inputs)
        results = self._pipeline(model)(questions, batch_size=batch_size, max_windows=self.max_windows)
        return Predictions(list(results), DataCounts())

    def samples(self, model: PreTrainedModel, records: Sequence[Question]) -> list[str]:
        return [f"{one_line(record.question)} → {one_line(self._answer(model, record))}" for record in records]

    def snapshot(self, model: PreTrainedModel, record: Question) -> dict[str, Any] | None:
        answer = self._answer(model, record)
        expected = answer if answer in record.answers else next(iter(record.answers), "")
        return {"input": one_line(record.question), "output": answer, "expected": expected}

    def _answer(self, model: PreTrainedModel, record: Question) -> str:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # `encode` has counted the cut questions
            return self._pipeline(model)([record._asdict()])[0]["answer"]

    def _windows(self, record: Question) -> list[Window]:
        return answer_windows(self.tokenizer, record.question, record.context, self.max_length)

    def _pipeline(self, model: PreTrainedModel) -> QuestionAnsweringPipeline:
        return QuestionAnsweringPipeline(model=model, tokenizer=self.tokenizer, device=model.device)


def _to_learn(record: Question, windows: list[Window]) -> tuple[list[Window], tuple[int, int] | None]:
    """Return the window that holds most of the answer and, for some questions, the best one that holds none of it.

    Also returns the characters of the answer that the first window holds. Of equal windows, the likelier one is taken.
    """
    ranked = best_windows(windows, len(windows))
    parts = [_part_in(window, *record.span or (0, 0)) for window in ranked]
    sizes = [end - start for start, end in parts]
    if max(sizes) <= 0:
        return ranked[:1], None
    best = sizes.index(max(sizes))
    others = [window for window, size in zip(ranked, sizes, strict=True) if size <= 0]
    has_negative = zlib.crc32(record.question.encode(errors="replace")) % NEGATIVE_EVERY == 0
    return [ranked[best], *(others[:1] if has_negative else [])], parts[best]


def _part_in(window: Window, start: int, end: int) -> tuple[int, int]:
    """Return the part of the characters `start:end` that lies in a window. Its length is 0 or less if none does."""
    if not window.offsets:
        return 0, 0
    return max(start, window.offsets[0][0]), min(end, window.offsets[-1][1])


def _best_sentence(record: Question) -> str:
    """Return the sentence that shares most pairs of characters with the question."""
    asked = set(pairwise(record.question.lower()))
    sentences = re.split(r"(?<=[。！？；])|(?<=[.!?])\s", record.context)
    return max(sentences, key=lambda sentence: len(asked.intersection(pairwise(sentence.lower()))))
