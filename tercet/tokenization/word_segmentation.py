"""Finds word boundaries in WordPiece ids: from the `##` marks in spaced scripts, and with `rjieba` in Chinese."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from transformers import PreTrainedTokenizerBase

from ..errors import TercetError
from .boundaries import has_han


def require_wordpiece(tokenizer: PreTrainedTokenizerBase) -> None:
    kind = type(tokenizer.backend_tokenizer.model if tokenizer.is_fast else tokenizer).__name__
    if kind != "WordPiece":
        raise TercetError(f"Whole-word masking needs a WordPiece tokenizer, not {kind}.")


class WordFinder:
    """Finds words from token ids alone. The user's `terms` take precedence over the word segmenter."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, terms: Iterable[str] = ()) -> None:
        require_wordpiece(tokenizer)
        self.pieces: list[str] = [piece or "" for piece in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))]
        self.is_han = [len(piece) == 1 and has_han(piece) for piece in self.pieces]
        encoded = (tuple(tokenizer.encode(term, add_special_tokens=False)) for term in terms)
        self.terms = {ids for ids in encoded if ids and set(ids) != {tokenizer.unk_token_id}}
        self.term_lengths = sorted({len(term) for term in self.terms}, reverse=True)
        self.term_first_ids = {term[0] for term in self.terms}

    def starts(self, ids: Sequence[int]) -> list[bool]:
        """Return, for each token, whether the token starts a word."""
        starts: list[bool] = []
        position = 0
        while self.terms and position < len(ids):
            if length := self._term_at(ids, position):
                starts += self._segment(ids[len(starts) : position]) + _one_word(length)
            position += length or 1
        return starts + self._segment(ids[len(starts) :])

    def _term_at(self, ids: Sequence[int], position: int) -> int:
        """Return the length of the longest user's term that starts at `position`, or 0."""
        if ids[position] not in self.term_first_ids:
            return 0
        for length in self.term_lengths:
            end = position + length
            ends_word = end == len(ids) or (end < len(ids) and not self.pieces[ids[end]].startswith("##"))
            if ends_word and tuple(ids[position:end]) in self.terms:
                return length
        return 0

    def _segment(self, ids: Sequence[int]) -> list[bool]:
        import rjieba  # imported late, because importing it loads a large dictionary

        starts: list[bool] = []
        for is_han, run in groupby(ids, key=self.is_han.__getitem__):
            pieces = [self.pieces[index] for index in run]
            if is_han:
                starts += [start for word in rjieba.cut("".join(pieces)) for start in _one_word(len(word))]
            else:
                starts += [not piece.startswith("##") for piece in pieces]
        return starts


def _one_word(length: int) -> list[bool]:
    return [True] + [False] * (length - 1)
