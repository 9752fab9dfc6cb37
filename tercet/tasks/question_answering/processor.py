"""Tokenizes and scores questions with their contexts."""

import warnings
from collections.abc import Sequence

import numpy as np
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, Table
from ...data.corpus.interfaces import Encoded
from ...data.sources.counts import DataCounts
from ...metrics.text_metrics import answer_scores
from ...pipelines.answer_windows import Window, answer_windows
from ...pipelines.question_answering import QuestionAnsweringPipeline, ScoredContext
from ..base import Metrics, Predictions, Processor, one_line
from .reader import Question


class QuestionAnsweringProcessor(Processor[Question]):
    def encode(self, records: Sequence[Question], validation: bool = False) -> Encoded:
        """Make an example of each window of a context. One that lacks the whole answer is taught to give `[CLS]`."""
        counts = DataCounts()
        features, positions = [], []
        for record in records:
            windows = self._windows(record)
            spans = [window.positions(*record.span) if record.span else (0, 0) for window in windows]
            if windows[0].question_was_cut:
                counts.cut["questions longer than half of --max_seq_length"] += 1
            if record.span and set(spans) == {(0, 0)}:
                counts.cut["answers that no window holds whole"] += 1
            features += [window.features() for window in windows]
            positions += spans
        table: Table = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["start_positions"], table["end_positions"] = np.array(positions).T
        return Encoded(table, counts)

    def evaluate(self, model: PreTrainedModel, records: Sequence[Question], table: Table) -> Metrics:
        """Take the loss and the answers from one forward pass, since contexts are long."""
        contexts = [ScoredContext(record.context, self._windows(record)) for record in records]
        windows = [(context, number) for context in contexts for number in range(len(context.windows))]
        total_loss = 0.0
        for rows, batch in self.batches(model, table):
            spans = zip(batch.pop("start_positions").tolist(), batch.pop("end_positions").tolist(), strict=True)
            output = model(**batch)
            logits = zip(output.start_logits.cpu(), output.end_logits.cpu(), strict=True)
            for row, (start, end), padded_logits in zip(rows, spans, logits, strict=True):
                context, number = windows[row]
                start_logits, end_logits = context.store_logits(number, *padded_logits)
                total_loss -= float(start_logits.log_softmax(0)[start] + end_logits.log_softmax(0)[end]) / 2
        allow_no_answer = getattr(self.config, "unanswerable_questions", False)
        answers = [context.answers(allow_no_answer=allow_no_answer)[0]["answer"] for context in contexts]
        return {"loss": total_loss / len(windows)} | answer_scores(answers, [record.answers for record in records])

    @property
    def input_roles(self) -> tuple[str, ...]:
        return ("question", "context")

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        questions = (dict(zip(self.input_roles, texts, strict=True)) for texts in inputs)
        return Predictions(list(self._pipeline(model)(questions, batch_size=batch_size)), DataCounts())

    def samples(self, model: PreTrainedModel, records: Sequence[Question]) -> list[str]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # `encode` has counted the cut questions
            results = self._pipeline(model)([record._asdict() for record in records])
        return [
            f"{one_line(record.question)} → {one_line(result['answer'])}"
            for record, result in zip(records, results, strict=True)
        ]

    def _windows(self, record: Question) -> list[Window]:
        return answer_windows(self.tokenizer, record.question, record.context, self.max_length)

    def _pipeline(self, model: PreTrainedModel) -> QuestionAnsweringPipeline:
        return QuestionAnsweringPipeline(model=model, tokenizer=self.tokenizer, device=model.device)
