"""Finds the words of a source and its target that translate each other, from how often they occur together."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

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
        self.together = (occurrences[0].T @ occurrences[1]).tocsr()
        self.together.sort_indices()
        self.totals = [np.asarray(side.sum(axis=0)).ravel() for side in occurrences]

    def links(self, row: int) -> list[Link]:
        """Return the words of one pair that are each other's best match, in the order of the source."""
        sources, targets = (np.asarray(side[row], dtype=int) for side in self.words)
        if not len(sources) or not len(targets):
            return []
        together = self.together[sources[:, None], targets[None, :]].toarray()
        dice = 2 * together / (self.totals[0][sources, None] + self.totals[1][None, targets])
        distance = np.abs(np.linspace(0, 1, len(sources))[:, None] - np.linspace(0, 1, len(targets)))
        scores = np.where(together >= _MIN_PAIRS, dice, 0) - _DISTANCE_PENALTY * distance
        source_spans, target_spans = ([span for _, span in _find_words(text)] for text in self.pairs[row])
        best_sources = scores.argmax(axis=0)
        return [
            Link(source_spans[source], target_spans[target])
            for source, target in enumerate(scores.argmax(axis=1))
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


def _find_words(text: str) -> list[tuple[str, Span]]:
    if not has_han(text):
        return [(match[0].lower(), match.span()) for match in _WORD.finditer(text)]
    import rjieba

    return [(word, (start, end)) for word, start, end in rjieba.tokenize(text) if word.isalnum()]


def _count_words(texts: Sequence[str]) -> tuple[list[list[int]], Any]:
    """Return the word ids of each text, and a matrix (texts, words) with a 1 where a text has a word."""
    from scipy.sparse import csr_matrix

    ids: dict[str, int] = {}
    rows = [[ids.setdefault(word, len(ids)) for word, _ in _find_words(text)] for text in texts]
    distinct = [set(row) for row in rows]
    columns = [word for row in distinct for word in row]
    ends = np.cumsum([0, *map(len, distinct)])
    return rows, csr_matrix((np.ones(len(columns), np.int32), columns, ends), shape=(len(rows), max(1, len(ids))))
