"""Changes some training pairs, so that a translator learns what a corpus of plain sentences does not show.

Some pairs get placeholder tokens, at words that translate each other, and the model learns to copy those tokens.
Some run on into the next pair without a full stop. No splitter finds such a boundary, and a model that has seen only
single sentences would drop one of the two.
"""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from ...data.batching.ragged import Ragged
from ...data.corpus.cooccurrence import dice_coefficients
from ...tokenization.boundaries import has_han, is_spaced, space_between
from ...translation.text.placeholders import (
    CLOSING_TOKENS,
    OPENING_TOKENS,
    PLACEHOLDER_TOKENS,
    WORD_TOKENS,
    tags_before_spaces,
    with_placeholder_tokens,
)
from ...translation.text.protected_text import MaskedText, PartKind, find_protected
from .reader import Pair

Span = tuple[int, int]  # (start, end), in characters

_WORD = re.compile(r"\w+(?:['’-]\w+)*")
_MIN_LINKED_PAIRS = 3  # in which two words must occur together
_MIN_DICE = 0.3
_MAX_GAP_WORDS = 3
_DISTANCE_PENALTY = 0.2  # for words at opposite ends of their texts
_RUN_ON_SHARE = 0.04  # of the pairs
_SHARE = 0.04  # of the pairs, that get placeholder tokens
_ENOUGH_PAIRS, _MAX_SHARE = 1000, 0.15  # in a small corpus, the share grows to give that many
_COUNTED_PAIRS = 6000  # over which words are linked
_MIN_PAIRS = 200  # with fewer, words cannot be linked, and the examples would be too few to learn from
_WORD_COUNTS = (0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4)
_PHRASE_COUNTS = (0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4)
_MAX_PHRASE_LINKS = 3
_PLACES = ("before", "after", "instead", "instead")  # of a word, where a placeholder token goes
_UNPAIRED_SHARE = 0.15  # of the tags: those whose partner is outside the sentence

Edit = tuple[Span, str]  # what a span of a text is replaced by


class Link(NamedTuple):
    source: Span
    target: Span


class WordLinker:
    """Links words by their Dice coefficient, 2·both / (source + target), counted over the pairs that it is given."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self.pairs = pairs
        ids: defaultdict[str, int] = defaultdict(count().__next__)
        self.words = [
            Ragged.from_rows(list(map(ids.__getitem__, _words(text))) for text in texts)
            for texts in zip(*pairs, strict=True)
        ]
        self.size = max(1, len(ids))
        dice = dice_coefficients(self.words[0], self.words[1], self.size, _MIN_LINKED_PAIRS)
        # A search in sorted keys is several times faster than indexing a sparse matrix. The last key ends any search.
        keys = dice.row.astype(np.int64) * self.size + dice.col
        order = keys.argsort()
        self.keys = np.append(keys[order], self.size**2)
        self.dice = np.append(dice.data[order], 0)

    def links(self, row: int) -> list[Link]:
        """Return the words of one pair that are each other's best match, in the order of the source."""
        sources, targets = (np.asarray(side[row], dtype=np.int64) for side in self.words)
        if not len(sources) or not len(targets):
            return []
        keys = sources[:, None] * self.size + targets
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


def add_run_ons(pairs: Sequence[Pair], originals: Sequence[Pair]) -> list[Pair]:
    """Continue some of `pairs` with the next of `originals`. No text gets longer than the longest original."""
    result = list(pairs)
    if len(pairs) < _MIN_PAIRS:
        return result
    limits = [max(map(len, texts)) for texts in zip(*originals, strict=True)]
    for row in _generator(pairs[-1].target).sample(range(len(pairs) - 1), round(_RUN_ON_SHARE * len(pairs))):
        first, second = pairs[row], originals[row + 1]
        joined = Pair(_join(first.source.rstrip(".。"), second.source), _join(first.target, second.target))
        if all(len(text) <= limit for text, limit in zip(joined, limits, strict=True)):
            result[row] = joined
    return result


def _generator(text: str) -> random.Random:
    return random.Random(zlib.crc32(text.encode(errors="replace")))


def _join(first: str, second: str) -> str:
    return first + space_between(first, second) + second


def augment(pairs: Sequence[Pair]) -> list[Pair]:
    """Return the pairs, some of them with placeholder tokens. Which ones depends only on the texts."""
    augmented = list(map(_replace_own_placeholders, pairs))
    if len(pairs) < _MIN_PAIRS:
        return augmented
    generator = _generator(pairs[0].source)
    wanted = round(max(_SHARE * len(pairs), min(_ENOUGH_PAIRS, _MAX_SHARE * len(pairs))))
    rows = generator.sample(range(len(pairs)), min(len(pairs), max(wanted, _COUNTED_PAIRS)))
    linker = WordLinker([pairs[row] for row in rows])
    for place, row in enumerate(rows[:wanted]):
        if set(PLACEHOLDER_TOKENS).isdisjoint(augmented[row].source):
            augmented[row] = _add_placeholders(pairs[row], linker.links(place), generator)
    return augmented


def _replace_own_placeholders(pair: Pair) -> Pair:
    """Write a pair whose two sides have the same placeholders and tags as the model will be given such texts."""
    parts = find_protected(pair.source)
    if all(isinstance(part, str) for part in parts):
        return pair
    source, target = MaskedText.of(parts), MaskedText.of(find_protected(pair.target))
    if source.masks(PartKind.SEPARATOR) or not (hidden := with_placeholder_tokens(source.text, source.slots)):
        return pair
    unused = {token: source.slots[mask].text for token, mask in hidden[1].items()}
    text = target.text
    for mask, slot in target.slots.items():
        if (token := next((one for one, own in unused.items() if own == slot.text), None)) is None:
            return pair
        del unused[token]
        text = text.replace(mask, token)
    return pair if unused else Pair(hidden[0], tags_before_spaces(text))


def _add_placeholders(pair: Pair, links: list[Link], generator: random.Random) -> Pair:
    """Put tags around some phrases, and placeholder tokens in the place of some other words, alike on both sides."""
    words = generator.choice(_WORD_COUNTS)
    gaps = gaps_between(links, pair)
    links = sorted(links + gaps)
    phrases = _choose_phrases(links, generator.choice(_PHRASE_COUNTS) or int(not words), generator)
    opened, closed = ([one for one in phrases if generator.random() >= _UNPAIRED_SHARE] for _ in range(2))
    free = [link for link in links if not any(_overlap(link.source, phrase.source) for phrase in phrases)]
    chosen = sorted(generator.sample(free, min(words, len(free))))
    # A rare word is not replaced, since the model has few chances to learn it.
    places = [generator.choice(("before", "after") if link in gaps else _PLACES) for link in chosen]

    def edited(side: int) -> str:
        text = pair[side]
        edits: list[Edit] = []  # those at one position are in the order in which they are to stand
        for link, token, place in zip(chosen, WORD_TOKENS, places, strict=False):
            start, end = link[side]
            space = " " if is_spaced(text[start:end]) else ""
            word = text[start:end]
            placed = {"before": token + space + word, "after": word + space + token, "instead": token}
            edits.append(((start, end), placed[place]))
        edits += [((one[side][1],) * 2, tag) for one, tag in zip(closed, CLOSING_TOKENS, strict=False)]
        edits += [((one[side][0],) * 2, tag) for one, tag in zip(opened, OPENING_TOKENS, strict=False)]
        for (start, end), new in sorted(edits, key=lambda edit: edit[0])[::-1]:
            text = text[:start] + new + text[end:]
        return tags_before_spaces(text)

    return Pair(edited(0), edited(1))


def _choose_phrases(links: list[Link], count: int, generator: random.Random) -> list[Link]:
    """Choose up to `count` runs of linked words that are in one piece in the target too, and in the same order."""
    phrases: list[Link] = []
    for first in generator.sample(range(len(links)), len(links)):
        if len(phrases) == count:
            break
        inside = links[first : first + generator.randint(1, _MAX_PHRASE_LINKS)]
        phrase = Link(*((min(spans)[0], max(spans)[1]) for spans in zip(*inside, strict=True)))
        is_whole = sum(_overlap(link.target, phrase.target) for link in links) == len(inside)
        if is_whole and all(_keep_their_order(phrase, other) for other in phrases):
            phrases.append(phrase)
    return sorted(phrases)


def _keep_their_order(one: Link, other: Link) -> bool:
    first, second = sorted((one, other))
    return first.source[1] <= second.source[0] and first.target[1] <= second.target[0]


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
