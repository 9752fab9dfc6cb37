"""Answers a question with a span of its context."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ..errors import TercetError
from .answer_windows import Window, answer_windows, best_windows
from .chunked import ChunkedPipeline

LONGEST_ANSWER = 64  # in tokens; in Chinese, a token is one character


@dataclass
class ScoredContext:
    """Collects the logits of all windows of one context, and picks the answers."""

    context: str
    windows: list[Window]
    logits: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # start and end, by window

    def store_logits(self, number: int, starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Store and return the logits of window `number`, without the padding."""
        length = len(self.windows[number].input_ids)
        self.logits[number] = starts[:length], ends[:length]
        return self.logits[number]

    def answers(
        self, count: int = 1, max_length: int = LONGEST_ANSWER, allow_no_answer: bool = False
    ) -> list[dict[str, Any]]:
        """Return the best answers over all windows. An empty answer means that the context has no answer."""
        spans = [
            span
            for number, window in enumerate(self.windows)
            for span in window.best_spans(*self.logits[number], max_length, count)
        ]
        if allow_no_answer or not spans:
            no_answer_score = min(
                float(starts.softmax(0)[0] * ends.softmax(0)[0]) for starts, ends in self.logits.values()
            )
            spans.append((0.0, no_answer_score, 0, 0))
        answers: dict[tuple[int, int], dict[str, Any]] = {}
        for _, score, start, end in sorted(spans, reverse=True):
            text = self.context[start:end].lstrip()  # some tokenizers count the space before a word as part of the word
            answers.setdefault((start, end), {"score": score, "start": end - len(text), "end": end, "answer": text})
        return list(answers.values())[:count]


class QuestionAnsweringPipeline(ChunkedPipeline):
    """Takes `question=` and `context=`, or dicts with these keys. Returns `answer`, `score`, `start` and `end`."""

    default_batch_size = 8

    def __call__(
        self,
        inputs: Any = None,
        context: str | list[str] | None = None,
        question: str | list[str] | None = None,
        **options: Any,
    ) -> Any:
        if context is not None:
            questions = inputs if question is None else question
            if isinstance(questions, list):
                contexts = [context] * len(questions) if isinstance(context, str) else context
                inputs = [{"question": q, "context": c} for q, c in zip(questions, contexts, strict=True)]
            else:
                inputs = {"question": questions, "context": context}
        if inputs is None or isinstance(inputs, Mapping | str):
            return self.run_all([inputs], **options)[0]
        return self.run_all(inputs, **options)

    def _sanitize_parameters(
        self, max_seq_len: int | None = None, max_windows: int | None = None, **options: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        reading = {"max_seq_len": max_seq_len, "max_windows": max_windows}
        return {name: value for name, value in reading.items() if value is not None}, {}, options

    def preprocess(
        self, examples: list[Any], max_seq_len: int | None = None, max_windows: int | None = None
    ) -> list[ScoredContext]:
        config = self.model.config  # a stock config has no input_length, and RoBERTa's never uses two of its positions
        length = max_seq_len or getattr(config, "input_length", None) or config.max_position_embeddings - 2
        contexts = []
        for example in examples:
            if not isinstance(example, Mapping) or not all(
                isinstance(example.get(key), str) for key in ("question", "context")
            ):
                raise TercetError("Question answering needs a `question` and a `context`, each a string.")
            windows = answer_windows(self.tokenizer, example["question"], example["context"], length)
            if windows[0].question_was_cut:
                warnings.warn(f"A question was cut to half of the model's {length} tokens.", stacklevel=1)
            windows = best_windows(windows, getattr(config, "max_windows", 0) if max_windows is None else max_windows)
            contexts.append(ScoredContext(example["context"], windows))
        return contexts

    def _forward(self, contexts: list[ScoredContext], batch_size: int) -> list[ScoredContext]:
        all_windows = [(scored, number) for scored in contexts for number in range(len(scored.windows))]
        for rows, batch in self.batches(
            [scored.windows[number].features() for scored, number in all_windows], batch_size
        ):
            if getattr(self.model.config, "type_vocab_size", 0) < 2:  # DistilBERT has BERT's tokenizer, but no segments
                batch.pop("token_type_ids", None)
            out = self.model(**batch)
            for row, starts, ends in zip(rows, out.start_logits.cpu(), out.end_logits.cpu(), strict=True):
                scored, number = all_windows[row]
                scored.store_logits(number, starts, ends)
        return contexts

    def postprocess(
        self,
        contexts: list[ScoredContext],
        top_k: int = 1,
        max_answer_len: int = LONGEST_ANSWER,
        handle_impossible_answer: bool | None = None,
    ) -> list[Any]:
        if handle_impossible_answer is None:
            handle_impossible_answer = getattr(self.model.config, "unanswerable_questions", False)
        ranked = [scored.answers(top_k, max_answer_len, handle_impossible_answer) for scored in contexts]
        return [answers[0] for answers in ranked] if top_k == 1 else ranked
