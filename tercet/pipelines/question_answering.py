"""Answers a question with a span of its context. The context is read in overlapping windows, as in training."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..configuration.saved_facts import AnswerFacts
from ..errors import TercetError
from ..tokenization.templates import AS_TEXT, Template, overlapping_windows
from .chunked import ChunkedPipeline, batches_by_length

LONGEST_ANSWER = 64  # in tokens; in Chinese, a token is one character


@dataclass
class Window:
    """Holds one model input: the question and a stretch of the context, in the tokenizer's template."""

    input_ids: list[int]
    token_type_ids: list[int] | None  # None if the template has one segment
    context_start: int  # the position of the first context token
    offsets: list[tuple[int, int]]  # the start and end character of each context token
    question_ids: list[int]
    question_was_cut: bool

    def features(self) -> dict[str, list[int]]:
        segments = {} if self.token_type_ids is None else {"token_type_ids": self.token_type_ids}
        return {"input_ids": self.input_ids, **segments}

    def positions(self, start: int, end: int) -> tuple[int, int]:
        """Return the first and last token of the characters `start:end`, or `[CLS]` twice if any are outside."""
        inside = [position for position, (a, b) in enumerate(self.offsets, self.context_start) if a < end and b > start]
        if not inside or self.offsets[0][0] > start or self.offsets[-1][1] < end:
            return 0, 0
        return inside[0], inside[-1]

    def best_spans(
        self, starts: Tensor, ends: Tensor, max_length: int, count: int
    ) -> list[tuple[float, float, int, int]]:
        """Return the `count` best answers in this window, as (margin, probability, start character, end character).

        The margin is the answer's score minus the score of "no answer". Unlike probabilities, margins can be compared
        between windows.
        """
        allowed = [0, *range(self.context_start, self.context_start + len(self.offsets))]
        starts, ends = starts[allowed].float().log_softmax(0), ends[allowed].float().log_softmax(0)
        scores = starts[1:, None] + ends[None, 1:]
        spans = torch.ones_like(scores, dtype=torch.bool).triu().tril(max_length - 1)
        best = scores.masked_fill(~spans, -torch.inf).flatten().topk(min(count, int(spans.sum())))
        results = []
        for score, index in zip(best.values, best.indices.tolist(), strict=True):
            first, last = divmod(index, len(self.offsets))
            margin = float(score - starts[0] - ends[0])
            results.append((margin, float(score.exp()), self.offsets[first][0], self.offsets[last][1]))
        return results


def answer_windows(
    tokenizer: PreTrainedTokenizerBase, question: str, context: str, length: int, doc_stride: int | None = None
) -> list[Window]:
    """Cover the whole context with windows of at most `length` tokens. The question gets up to half of each."""
    question_ids = tokenizer(question, add_special_tokens=False, **AS_TEXT)["input_ids"]
    encoded_context = tokenizer(context, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    template = Template.of(tokenizer, texts=2)
    room = length - template.special_count
    kept_ids = question_ids[: room // 2]
    context_ids = encoded_context["input_ids"]
    return [
        Window(
            input_ids=template.input_ids(kept_ids, context_ids[start:end]),
            token_type_ids=template.token_type_ids(len(kept_ids), end - start) if template.has_segments else None,
            context_start=len(template.special_ids[0]) + len(kept_ids) + len(template.special_ids[1]),
            offsets=encoded_context["offset_mapping"][start:end],
            question_ids=kept_ids,
            question_was_cut=len(kept_ids) < len(question_ids),
        )
        for start, end in overlapping_windows(len(context_ids), room - len(kept_ids), doc_stride)
    ]


def best_windows(windows: list[Window], count: int | None) -> list[Window]:
    """Return the `count` windows that share most with the question, the best first. With 0 or None, return all.

    A shared token or pair of tokens counts for more the fewer windows have it, as in TF-IDF.
    """
    if not count:
        return windows
    asked = _terms(windows[0].question_ids)
    shared = [asked & _terms(one.input_ids[one.context_start :][: len(one.offsets)]) for one in windows]
    frequency = Counter(term for terms in shared for term in terms)
    scores = [math.fsum(math.log((len(windows) + 1) / frequency[term]) for term in terms) for terms in shared]
    return [windows[index] for index in sorted(range(len(windows)), key=lambda index: -scores[index])[:count]]


def _terms(ids: list[int]) -> set[object]:
    return {*ids, *pairwise(ids)}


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
            scores = (float(starts.softmax(0)[0] * ends.softmax(0)[0]) for starts, ends in self.logits.values())
            spans.append((0.0, min(scores), 0, 0))
        answers: dict[tuple[int, int], dict[str, Any]] = {}
        for _, score, start, end in sorted(spans, reverse=True):
            text = self.context[start:end].lstrip()  # some tokenizers count the space before a word as part of the word
            answers.setdefault((start, end), {"score": score, "start": end - len(text), "end": end, "answer": text})
        return list(answers.values())[:count]


class QuestionAnsweringPipeline(ChunkedPipeline):
    """Takes `question=` and `context=`, or dicts with these keys. Returns `answer`, `score`, `start` and `end`."""

    default_batch_size = 8

    def __call__(self, inputs: Any = None, context: Any = None, question: Any = None, **options: Any) -> Any:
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

    @torch.no_grad()
    def _forward(
        self,
        examples: list[Any],
        batch_size: int,
        top_k: int = 1,
        max_answer_len: int = LONGEST_ANSWER,
        handle_impossible_answer: bool | None = None,
        max_seq_len: int | None = None,
        max_windows: int | None = None,
        doc_stride: int | None = None,
    ) -> list[Any]:
        config = self.model.config  # a stock config has no input_length, and RoBERTa's never uses two of its positions
        length = getattr(config, "trained_length", None) or config.max_position_embeddings - 2
        length = max_seq_len or getattr(config, "input_length", length)
        saved = AnswerFacts.read(config)
        max_windows = saved.max_windows if max_windows is None else max_windows
        doc_stride = saved.doc_stride if doc_stride is None else doc_stride
        contexts = [self._read(example, length, max_windows, doc_stride) for example in examples]
        places = [(scored, number) for scored in contexts for number in range(len(scored.windows))]
        features = [scored.windows[number].features() for scored, number in places]
        for rows, batch in batches_by_length(features, batch_size, self.tokenizer.pad_token_id or 0, self.model.device):
            if getattr(config, "type_vocab_size", 0) < 2:  # DistilBERT has BERT's tokenizer, but no segments
                batch.pop("token_type_ids", None)
            out = self.model(**batch)
            for row, starts, ends in zip(rows, out.start_logits.cpu(), out.end_logits.cpu(), strict=True):
                scored, number = places[row]
                scored.store_logits(number, starts, ends)
        allow_no_answer = saved.unanswerable_questions if handle_impossible_answer is None else handle_impossible_answer
        ranked = [scored.answers(top_k, max_answer_len, allow_no_answer) for scored in contexts]
        return [answers[0] for answers in ranked] if top_k == 1 else ranked

    def _read(self, example: Any, length: int, max_windows: int | None, doc_stride: int | None) -> ScoredContext:
        question, context = map(example.get, ("question", "context")) if isinstance(example, Mapping) else (None, None)
        if not isinstance(question, str) or not isinstance(context, str):
            raise TercetError("Question answering needs a `question` and a `context`, each a string.")
        windows = answer_windows(self.tokenizer, question, context, length, doc_stride)
        if windows[0].question_was_cut:
            warnings.warn(f"A question was cut to half of the model's {length} tokens.", stacklevel=1)
        return ScoredContext(context, best_windows(windows, max_windows))
