"""Makes windows of questions and their contexts, and scores and predicts the answers."""

import re
import warnings
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import QUESTION_ANSWERING
from ...configuration.saved_facts import AnswerFacts
from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...data.readers.inputs import Inputs
from ...data.sources.source import DataCounts, Source
from ...errors import TercetError
from ...metrics.text_metrics import answer_scores
from ...options.fields import with_defaults
from ...pipelines.question_answering import (
    QuestionAnsweringPipeline,
    ScoredContext,
    Window,
    answer_windows,
    best_windows,
)
from ..base import Evaluator, Processor, Sample, Survey, Task, one_line, read_each
from ..batches import validation_batches
from ..needs import EarlierModel, Metrics, ModelNeeds, Tuning, Validation
from ..prediction import Predictions, Predictor
from ..torch_engine import TorchEngine
from . import SPEC
from .reader import Question, read_question_inputs, read_questions

_NEGATIVE_EVERY = 4  # under --max_windows, one in so many questions is also trained on a window without its answer


class AnswerProcessor(Processor[Question]):
    def encode(self, records: Sequence[Question], validation: bool = False) -> Encoded:
        """Make an example of each window of a context. One that lacks the whole answer has the target `[CLS]`."""
        counts = DataCounts()
        features, positions = [], []
        for record in records:
            windows = self.windows(record)
            if windows[0].question_was_cut:
                counts.cut["questions longer than half of --max_seq_length"] += 1
            if record.span and all(window.positions(*record.span) == (0, 0) for window in windows):
                counts.cut["answers that no window holds whole"] += 1
            span = record.span
            if self.options.max_windows and not validation:
                windows, span = _to_learn(record, windows)
            else:
                windows = best_windows(windows, self.options.max_windows)
            features += [window.features() for window in windows]
            positions += [window.positions(*span) if span else (0, 0) for window in windows]
        table: TokenTable = {name: Ragged.from_rows(feature[name] for feature in features) for name in features[0]}
        table["start_positions"], table["end_positions"] = np.array(positions).T
        return Encoded(table, counts)

    def windows(self, record: Question) -> list[Window]:
        return answer_windows(self.tokenizer, record.question, record.context, self.max_length, self.options.doc_stride)


class AnswerPredictor(Predictor):
    engine: TorchEngine
    empty_result = dict.fromkeys(("score", "start", "end", "answer"))
    texts_per_input = 2

    def read_inputs(self, source: Source) -> Inputs:
        return read_question_inputs(source)

    def predict(self, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        model = self.engine.model
        pipeline = QuestionAnsweringPipeline(model=model, tokenizer=self.engine.tokenizer, device=model.device)
        questions = [{"question": question, "context": context} for question, context in inputs]
        results = pipeline(questions, batch_size=batch_size, max_windows=self.options.max_windows)
        return Predictions(results, DataCounts())

    def columns(self, result: dict[str, Any]) -> dict[str, Any]:
        return {"answer": result["answer"]} | result


class AnswerEvaluator(Evaluator[AnswerProcessor]):
    """The outputs are the texts of the answers."""

    primary_metrics = ("f1",)
    outputs_per_record = True

    def validate(self, model: PreTrainedModel, records: Sequence[Question], table: TokenTable) -> Validation:
        """Take the loss and the answers from one forward pass, since contexts are long."""
        processor = self.processor
        count = processor.options.max_windows
        contexts = [ScoredContext(record.context, best_windows(processor.windows(record), count)) for record in records]
        windows = [(context, number) for context in contexts for number in range(len(context.windows))]
        total_loss = 0.0
        for rows, batch in validation_batches(processor, model, table):
            spans = zip(batch.pop("start_positions").tolist(), batch.pop("end_positions").tolist(), strict=True)
            output = model(**batch)
            logits = zip(output.start_logits.float().cpu(), output.end_logits.float().cpu(), strict=True)
            for row, (start, end), padded_logits in zip(rows, spans, logits, strict=True):
                context, number = windows[row]
                start_logits, end_logits = context.store_logits(number, *padded_logits)
                total_loss -= float(start_logits.log_softmax(0)[start] + end_logits.log_softmax(0)[end]) / 2
        allow_no_answer = AnswerFacts.read(model.config).unanswerable_questions
        answers = [context.answers(allow_no_answer=allow_no_answer)[0]["answer"] for context in contexts]
        return Validation({"loss": total_loss / len(windows)} | self.score(records, answers), answers)

    def score(self, records: Sequence[Question], outputs: Sequence[str]) -> Metrics:
        return answer_scores(outputs, [record.answers for record in records])

    def gains(self, records: Sequence[Question], outputs: Sequence[str], start_outputs: Sequence[str]) -> np.ndarray:
        new, old = (
            [answer_scores([answer], [record.answers])["f1"] for answer, record in zip(own, records, strict=True)]
            for own in (outputs, start_outputs)
        )
        return np.subtract(new, old)

    def baselines(self, scan: CorpusScan) -> dict[str, Any]:
        return {"best_sentence": list(map(_best_sentence, scan.validation))}

    def samples(self, model: PreTrainedModel, records: Sequence[Question], traced: bool = False) -> list[Sample]:
        inputs = [(record.question, record.context) for record in records]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # `encode` has counted the cut questions
            predictor = AnswerPredictor(TorchEngine(model, self.processor.tokenizer), self.processor.options)
            results, _ = predictor.predict(inputs, batch_size=8)
        samples = []
        for record, result in zip(records, results, strict=True):
            question, answer = one_line(record.question), result["answer"]
            expected = answer if answer in record.answers else next(iter(record.answers), "")
            frame = {"input": question, "output": answer, "expected": expected}
            samples.append(Sample(f"{question} → {one_line(answer)}", frame))
        return samples


class QuestionAnsweringTask(Task[Question]):
    spec = SPEC
    record_type = Question
    processor = AnswerProcessor
    evaluator = AnswerEvaluator

    def read(self, split: Split) -> RecordPass:
        return read_each(split, read_questions)

    def texts(self, record: Question) -> Sequence[str]:
        return [record.context, record.question]

    def view(self, record: Question) -> RecordView:
        return super().view(record)._replace(labels=["unanswerable" if record.span is None else "answerable"])

    def preview(self, survey: Survey) -> dict[str, Any]:
        def show(record: Question) -> dict[str, Any]:
            answer = "" if record.span is None else record.context[slice(*record.span)]
            return {"question": record.question, "context": record.context, "answer": answer}

        return survey.summary(show)

    def tuning(self, scan: CorpusScan) -> Tuning:
        """Under a time limit, train on short windows that hold the answer, and read only the likeliest ones."""
        short = {"max_seq_length": 128, "max_windows": 3}
        rows = 1 + 1 / _NEGATIVE_EVERY
        return Tuning(max_length=10_000, enough_layers=9, time_limited=short, rows_per_example=rows, skill="answers")

    def describe(self, records: Sequence[Question], earlier: EarlierModel | None = None) -> ModelNeeds:
        has_unanswerable = any(record.span is None for record in records)
        facts = AnswerFacts(has_unanswerable, self.options.max_windows, self.options.doc_stride)
        return ModelNeeds(QUESTION_ANSWERING, 384, facts.to_fields())

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Question]:
        facts = AnswerFacts.read(config)
        options = with_defaults(self.options, {"max_windows": facts.max_windows or 0, "doc_stride": facts.doc_stride})
        if (options.doc_stride or 0) > 2 * max_length // 3:
            raise TercetError(f"--doc_stride must be at most two thirds of --max_seq_length, which is {max_length}.")
        return self.processor(options, tokenizer, config, max_length)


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
    has_negative = zlib.crc32(record.question.encode(errors="replace")) % _NEGATIVE_EVERY == 0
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
