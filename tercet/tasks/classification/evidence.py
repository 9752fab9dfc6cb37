"""Finds the stretches of a text that decided a prediction, by leaving each out (occlusion, Li et al. 2016).

A long text is first divided into a few stretches, and only the strongest are divided again. So a text costs at most
29 predictions, however long it is.
"""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from string import punctuation
from typing import NamedTuple

import numpy as np

from ...tokenization.boundaries import HAN

_STRETCHES = 16
_DIVIDED_AGAIN = 3
_PARTS = 4  # of a stretch that is divided again
_MAX_EVIDENCE = 5
_MIN_EFFECT = 0.2  # as a share of the strongest
_LETTER = rf"[^\s{HAN}\u2010-\u205f\u3000-\u303f！（），：；？～{re.escape(punctuation)}]"
_RUN = re.compile(rf"(?P<han>[{HAN}]+)|{_LETTER}+(?:['’.-]{_LETTER}+)*")


class _Word(NamedTuple):
    side: int  # which text of a pair
    start: int
    end: int


Stretch = tuple[_Word, ...]  # neighbouring words of one text


def find_evidence(texts: Sequence[str], effects: Callable[[list[list[str]]], np.ndarray]) -> list[str]:
    """Return the stretches of one input that support its prediction most, the strongest first.

    `effects` takes shortened copies of the input, and returns by how much each has less support than the whole.
    """

    def measure(stretches: list[Stretch]) -> dict[Stretch, float]:
        found = effects([_without(texts, stretch) for stretch in stretches]) if stretches else ()
        return dict(zip(stretches, found, strict=True))

    sides = [_words(side, text) for side, text in enumerate(texts)]
    found = measure([stretch for words in sides for stretch in _divide(words, _STRETCHES // len(texts))])
    strongest = sorted(found, key=lambda stretch: -found[stretch])[:_DIVIDED_AGAIN]
    parts = {stretch: _divide(stretch, _PARTS) for stretch in strongest if len(stretch) > 1}
    finer = measure([part for own in parts.values() for part in own])
    for stretch, own in parts.items():
        if 2 * max(finer[part] for part in own) >= found[stretch]:  # otherwise the words count only together
            del found[stretch]
            found |= {part: finer[part] for part in own}
    least = _MIN_EFFECT * max(found.values(), default=0)
    ranked = sorted((one for one in found if found[one] > max(least, 0)), key=lambda stretch: -found[stretch])
    return list(dict.fromkeys(texts[one[0].side][one[0].start : one[-1].end] for one in ranked))[:_MAX_EVIDENCE]


def _words(side: int, text: str) -> Stretch:
    words = []
    for run in _RUN.finditer(text):
        pieces = [run[0]]
        if run["han"]:
            import rjieba  # imported late, because importing it loads a large dictionary

            pieces = rjieba.cut(run[0])
        words += [_Word(side, *span) for span in pairwise(accumulate(map(len, pieces), initial=run.start()))]
    return tuple(words)


def _divide(words: Stretch, count: int) -> list[Stretch]:
    cuts = pairwise(len(words) * part // count for part in range(count + 1))
    return [words[start:end] for start, end in cuts if start < end]


def _without(texts: Sequence[str], stretch: Stretch) -> list[str]:
    side, start, end = stretch[0].side, stretch[0].start, stretch[-1].end
    before, after = texts[side][:start], texts[side][end:]
    rest = before + (after.lstrip(" ") if not before or before.endswith(" ") else after)
    return [*texts[:side], rest, *texts[side + 1 :]]
