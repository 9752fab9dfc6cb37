"""A question with its context, as the overlapping windows that a reader sees in training and in use."""

from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from .tercet_as_text import AS_TEXT
from .tercet_boundaries import overlapping_windows


@dataclass
class Window:
    """`[CLS] question [SEP] part of the context [SEP]`"""

    input_ids: list[int]
    first: int  # the position of the first context token
    offsets: list[tuple[int, int]]  # the characters of each context token
    question_was_cut: bool

    def features(self) -> dict[str, list[int]]:
        segments = [0] * self.first + [1] * (len(self.input_ids) - self.first)
        return {"input_ids": self.input_ids, "token_type_ids": segments}

    def positions(self, start: int, end: int) -> tuple[int, int]:
        """The first and last token of the characters `start:end`. Unless all are here, both are `[CLS]`."""
        inside = [place for place, (a, b) in enumerate(self.offsets, self.first) if a < end and b > start]
        if not inside or self.offsets[0][0] > start or self.offsets[-1][1] < end:
            return 0, 0
        return inside[0], inside[-1]

    def best_spans(self, starts: Tensor, ends: Tensor, longest: int, count: int) -> list[tuple[float, float, int, int]]:
        """The best (margin, probability, start, end), in characters, from this window's logits.

        The margin over "no answer here" ranks spans across windows, which a softmax within each cannot.
        """
        allowed = [0, *range(self.first, self.first + len(self.offsets))]
        starts, ends = starts[allowed].float().log_softmax(0), ends[allowed].float().log_softmax(0)
        scores = starts[1:, None] + ends[None, 1:]
        spans = torch.ones_like(scores, dtype=torch.bool).triu().tril(longest - 1)
        best = scores.masked_fill(~spans, -torch.inf).flatten().topk(min(count, int(spans.sum())))
        found = []
        for score, index in zip(best.values, best.indices.tolist(), strict=True):
            first, last = divmod(index, len(self.offsets))
            margin = float(score - starts[0] - ends[0])
            found.append((margin, float(score.exp()), self.offsets[first][0], self.offsets[last][1]))
        return found


def answer_windows(tokenizer: PreTrainedTokenizerBase, question: str, context: str, length: int) -> list[Window]:
    """Windows of at most `length` tokens that cover the whole context. The question gets up to half of each."""
    asked = tokenizer(question, add_special_tokens=False, **AS_TEXT)["input_ids"]
    read = tokenizer(context, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    room = (length - 3) // 2
    head = [tokenizer.cls_token_id, *asked[:room], tokenizer.sep_token_id]
    return [
        Window(
            input_ids=[*head, *read["input_ids"][start:end], tokenizer.sep_token_id],
            first=len(head),
            offsets=read["offset_mapping"][start:end],
            question_was_cut=len(asked) > room,
        )
        for start, end in overlapping_windows(len(read["input_ids"]), length - len(head) - 1)
    ]
