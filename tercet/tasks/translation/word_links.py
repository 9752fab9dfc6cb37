"""Finds the words of a source and its target that translate each other, from how often they occur together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...data.batching.ragged import Ragged
from ...tokenization.boundaries import has_han

Span = tuple[int, int]  # (start, end), in characters

_WORD = re.compile(r"\w+(?:['’-]\w+)*")
_MIN_PAIRS = 3  # in which two words must occur together
_MIN_DICE = 0.3
_MAX_GAP_WORDS = 3
_DISTANCE_PENALTY = 0.2  # for words at opposite ends of their texts


class Link(NamedTuple):
    source: Span
    target: Span


class WordLinker:
    """Links words by their Dice coefficient, 2·both / (source + target), counted over the pairs that it is given."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self.pairs = pairs
        self.words, occurrences = zip(*(_count_words(texts) for texts in zip(*pairs, strict=True)), strict=True)
        totals = [np.asarray(side.sum(axis=0)).ravel() for side in occurrences]
        together = (occurrences[0].T @ occurrences[1]).tocoo()
        is_frequent = together.data >= _MIN_PAIRS
        sources, targets = together.row[is_frequent].astype(np.int64), together.col[is_frequent]
        dice = 2 * together.data[is_frequent] / (totals[0][sources] + totals[1][targets])
        # A search in sorted keys is several times faster than indexing a sparse matrix. The last key ends any search.
        self.source_words, self.target_words = together.shape
        keys = sources * self.target_words + targets
        order = keys.argsort()
        self.keys = np.append(keys[order], self.source_words * self.target_words)
        self.dice = np.append(dice[order], 0)

    def links(self, row: int) -> list[Link]:
        """Return the words of one pair that are each other's best match, in the order of the source."""
        sources, targets = (np.asarray(side[row], dtype=np.int64) for side in self.words)
        if not len(sources) or not len(targets):
            return []
        keys = sources[:, None] * self.target_words + targets
        found = self.keys.searchsorted(keys)
        dice = np.where(self.keys[found] == keys, self.dice[found], 0)
        distance = np.abs(_relative_positions(len(sources))[:, None] - _relative_positions(len(targets)))
        scores = dice - _DISTANCE_PENALTY * distance
        source_spans, target_spans = map(_word_spans, self.pairs[row])
        best_sources = scores.argmax(axis=0).tolist()
        return [
            Link(source_spans[source], target_spans[target])
            for source, target in enumerate(scores.argmax(axis=1).tolist())
            if best_sources[target] == source and scores[source, target] >= _MIN_DICE
        ]


def gaps_between(links: Sequence[Link], pair: tuple[str, str]) -> list[Link]:
    """Link the few words that lie between the same two links on both sides. They are too rare to be counted."""
    ends = (Link((0, 0), (0, 0)), Link(*((len(text), len(text)) for text in pair)))
    gaps = []
    for before, after in pairwise([ends[0], *links, ends[1]]):
        if any(before.target[1] <= link.target[0] < after.target[0] for link in links):
            continue
        words = [list(_WORD.finditer(pair[side], before[side][1], after[side][0])) for side in range(2)]
        if all(0 < len(found) <= _MAX_GAP_WORDS for found in words):
            gaps.append(Link(*((found[0].start(), found[-1].end()) for found in words)))
    return gaps


@lru_cache(maxsize=256)
def _relative_positions(words: int) -> np.ndarray:
    return np.linspace(0, 1, words)


def _words(text: str) -> Iterable[str]:
    if not has_han(text):
        return map(str.lower, _WORD.findall(text))
    import rjieba

    return filter(str.isalnum, rjieba.cut(text))


def _word_spans(text: str) -> list[Span]:
    """Return where each of `_words(text)` is. This is slower, and only the pairs that get links need it."""
    if not has_han(text):
        return [match.span() for match in _WORD.finditer(text)]
    import rjieba

    return [(start, end) for word, start, end in rjieba.tokenize(text) if word.isalnum()]


def _count_words(texts: Sequence[str]) -> tuple[Ragged, Any]:
    """Return the word ids of each text, and a matrix (texts, words) with a 1 where a text has a word."""
    from scipy.sparse import csr_matrix

    ids: defaultdict[str, int] = defaultdict(count().__next__)
    rows = Ragged.from_rows(list(map(ids.__getitem__, _words(text))) for text in texts)
    words = rows.flat()
    positions = np.repeat(np.arange(len(texts)), rows.lengths), words
    counts = csr_matrix((np.ones(len(words), np.int32), positions), shape=(len(texts), max(1, len(ids))))
    return rows, counts.sign()
