"""Extractive question answering."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, Table
from ...data.sources.source import Source
from ...metrics.scores import answer_scores
from ...modeling.models.bert_heads import TercetBertForQuestionAnswering
from ...pipelines.answer_windows import answer_windows
from ...pipelines.question_answering import QuestionAnsweringPipeline, ScoredContext
from ...tasks.question_answering.reader import Question, read_questions
from .task import Task, shortened


class Answering(Task[Question]):
    record_type = Question
    model_classes = {"bert": TercetBertForQuestionAnswering}
    criterion = "f1"

    def read(self, source: Source, targets: Source | None) -> Iterator[Question]:
        return read_questions(source)

    def texts(self, record: Question) -> Sequence[str]:
        return [record.context, record.question]

    def kinds(self, record: Question) -> Iterable[Hashable]:
        return [record.span is None]

    def default_length(self, width: int) -> int:
        return 384

    def config_fields(self, records: Sequence[Question]) -> dict[str, Any]:
        return {"unanswerable_questions": any(record.span is None for record in records)}

    def encode(self, records: Sequence[Question], validation: bool = False) -> Table:
        """A window that does not hold the whole answer is taught to point at `[CLS]`."""
        features, positions = [], []
        for record in records:
            windows = answer_windows(self.tokenizer, record.question, record.context, self.length)
            spans = [window.positions(*record.span) if record.span else (0, 0) for window in windows]
            self.tally.cut["questions longer than half of --max_seq_length"] += windows[0].question_was_cut
            self.tally.cut["answers that no window holds whole"] += bool(record.span) and set(spans) == {(0, 0)}
            features += [window.features() for window in windows]
            positions += spans
        table: Table = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["start_positions"], table["end_positions"] = np.array(positions).T
        return table

    def answer(self, model: PreTrainedModel, records: Sequence[Question]) -> list[str]:
        pipeline = QuestionAnsweringPipeline(model=model, tokenizer=self.tokenizer, device=model.device)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # cut questions are in the tally
            return [result["answer"] for result in pipeline([record._asdict() for record in records])]

    def validate(self, model: PreTrainedModel, records: Sequence[Question], table: Table) -> dict[str, Any]:
        """One pass gives both the loss and the answers: contexts are long, and a second would double the wait."""
        contexts = [
            ScoredContext(record.context, answer_windows(self.tokenizer, record.question, record.context, self.length))
            for record in records
        ]
        places = [(scored, number) for scored in contexts for number in range(len(scored.windows))]
        total = 0.0
        for rows, batch in self.batches(model, table):
            spans = zip(batch.pop("start_positions").tolist(), batch.pop("end_positions").tolist(), strict=True)
            out = model(**batch)
            for row, span, *padded in zip(rows, spans, out.start_logits.cpu(), out.end_logits.cpu(), strict=True):
                scored, number = places[row]
                starts, ends = scored.keep(number, *padded)
                total -= float(starts.log_softmax(0)[span[0]] + ends.log_softmax(0)[span[1]]) / 2
        may_decline = getattr(self.config, "unanswerable_questions", False)
        answers = [scored.answers(may_decline=may_decline)[0]["answer"] for scored in contexts]
        return {"loss": total / len(places)} | answer_scores(answers, [record.answers for record in records])

    def samples(self, model: PreTrainedModel, records: Sequence[Question]) -> list[str]:
        answers = self.answer(model, records)
        return [
            f"{shortened(record.question)} → {shortened(text)}" for record, text in zip(records, answers, strict=True)
        ]
