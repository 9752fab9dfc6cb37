"""Turns a user's texts into an encoder's inputs: how they are tokenized, cut into windows, and given special tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # CTranslate2 translates without loading transformers
    from transformers import PreTrainedTokenizerBase

# The options for calling a tokenizer on a user's text. A literal `[MASK]` or `</s>` stays ordinary text.
# A long text gives no warning, because the caller splits it into windows afterwards.
AS_TEXT = {"split_special_tokens": True, "verbose": False}


def overlapping_windows(length: int, size: int, overlap: int | None = None) -> list[tuple[int, int]]:
    """Return (start, end) of windows of at most `size` tokens that cover `length`. The default overlap is a third."""
    overlap = size // 3 if overlap is None else min(overlap, 3 * size // 4)  # a long question leaves little room
    return [(start, min(start + size, length)) for start in range(0, max(1, length - overlap), size - overlap)]


@dataclass(frozen=True)
class Template:
    """Describes an encoder's input: BERT's is `[CLS] A [SEP] B [SEP]`, and RoBERTa's is `<s> A </s></s> B </s>`."""

    special_ids: list[list[int]]  # the tokens before each text, and then those after the last text
    special_segments: list[list[int]]  # the segment ids of those tokens
    text_segments: list[int]  # the segment id of each text

    @classmethod
    def of(cls, tokenizer: "PreTrainedTokenizerBase", texts: int) -> Self:
        """Find the template for 1 or 2 `texts` by encoding a sample. A tokenizer that has none gets BERT's."""
        encoded = tokenizer(*["a"] * texts, return_special_tokens_mask=True, return_token_type_ids=True)
        tokens = zip(encoded["special_tokens_mask"], encoded["input_ids"], encoded["token_type_ids"], strict=True)
        runs = [list(run) for _, run in groupby(tokens, key=lambda token: token[0])]  # special tokens and texts in turn
        if len(runs) != 2 * texts + 1:
            return cls.of_bert(tokenizer.cls_token_id, tokenizer.sep_token_id, texts)
        ids = [[token_id for _, token_id, _ in run] for run in runs]
        segments = [[segment for _, _, segment in run] for run in runs]
        return cls(ids[::2], segments[::2], [run[0] for run in segments[1::2]])

    @classmethod
    def of_bert(cls, cls_id: int, sep_id: int, texts: int) -> Self:
        segments = list(range(texts))
        return cls([[cls_id], *[[sep_id]] * texts], [[0], *([segment] for segment in segments)], segments)

    @property
    def special_count(self) -> int:
        return sum(map(len, self.special_ids))

    @property
    def has_segments(self) -> bool:
        """Return whether the texts have different segment ids. If not, the model needs no `token_type_ids`."""
        return any(self.text_segments)

    def input_ids(self, *texts: Sequence[int]) -> list[int]:
        """Join the token ids of the texts, with the special tokens around them."""
        return _interleave(self.special_ids, texts)

    def token_type_ids(self, *lengths: int) -> list[int]:
        """Return the segment id of each token of an input whose texts have these lengths."""
        texts = [[segment] * length for segment, length in zip(self.text_segments, lengths, strict=True)]
        return _interleave(self.special_segments, texts)


def _interleave(specials: list[list[int]], texts: Sequence[Sequence[int]]) -> list[int]:
    joined = list(specials[0])
    for text, after in zip(texts, specials[1:], strict=True):
        joined += [*text, *after]
    return joined
