"""Teaches a model of sentences to translate both of two sentences that have no full stop between them.

No splitter finds such a boundary, and a model that has seen only single sentences would drop one of the two.
"""

import zlib
from collections.abc import Sequence

from ...tokenization.boundaries import space_between
from .reader import Pair

_SHARE = 0.04  # of the pairs
_MIN_PAIRS = 200  # with fewer, the examples would be too few to learn from


def add_run_ons(pairs: Sequence[Pair], originals: Sequence[Pair]) -> list[Pair]:
    """Continue some of `pairs` with the next of `originals`. No text gets longer than the longest original."""
    result = list(pairs)
    if len(pairs) < _MIN_PAIRS:
        return result
    limits = [max(map(len, texts)) for texts in zip(*originals, strict=True)]
    for row, (first, second) in enumerate(zip(pairs, originals[1:], strict=False)):
        if zlib.crc32(f"{first.target} {row}".encode(errors="replace")) < _SHARE * 2**32:
            joined = Pair(_join(first.source.rstrip(".。"), second.source), _join(first.target, second.target))
            if all(len(text) <= limit for text, limit in zip(joined, limits, strict=True)):
                result[row] = joined
    return result


def _join(first: str, second: str) -> str:
    return first + space_between(first, second) + second
