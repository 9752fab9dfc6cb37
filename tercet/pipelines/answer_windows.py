"""Splits a question's context into overlapping windows, in the same way for training and for prediction."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..tokenization.as_text import AS_TEXT
from ..tokenization.boundaries import overlapping_windows
from ..tokenization.templates import Template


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


def answer_windows(tokenizer: PreTrainedTokenizerBase, question: str, context: str, length: int) -> list[Window]:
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
        for start, end in overlapping_windows(len(context_ids), room - len(kept_ids))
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
