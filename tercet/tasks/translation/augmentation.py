"""Teaches a model to copy placeholders and tags, by putting their stand-ins into some of its training pairs."""

import random
import zlib
from collections.abc import Sequence

from ...pipelines.masked_text import MaskedText
from ...pipelines.protected_text import Role, find_protected
from ...pipelines.stand_ins import (
    CLOSING_STAND_INS,
    OPENING_STAND_INS,
    STAND_INS,
    WORD_STAND_INS,
    tags_before_spaces,
    with_stand_ins,
)
from ...tokenization.boundaries import is_spaced
from .reader import Pair
from .word_links import Link, Span, WordLinker, gaps_between

_SHARE = 0.15  # of the pairs
_MIN_PAIRS = 200  # with fewer, words cannot be linked
_WORD_COUNTS = (0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4)
_PHRASE_COUNTS = (0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4)
_MAX_PHRASE_LINKS = 3
_PLACES = ("before", "after", "instead", "instead")  # of a word, where a placeholder's stand-in goes
_UNPAIRED_SHARE = 0.15  # of the tags: those whose partner is outside the sentence

Edit = tuple[Span, str]  # what a span of a text is replaced by


def augment(pairs: Sequence[Pair]) -> list[Pair]:
    """Return the pairs, some of them with stand-ins. Which ones depends only on the texts."""
    augmented = list(map(_replace_own_placeholders, pairs))
    if len(pairs) < _MIN_PAIRS:
        return augmented
    linker = WordLinker(pairs)
    for row, pair in enumerate(pairs):
        seed = zlib.crc32(f"{row} {pair.source}".encode(errors="replace"))
        if seed < _SHARE * 2**32 and set(STAND_INS).isdisjoint(augmented[row].source):
            augmented[row] = _add_stand_ins(pair, linker.links(row), random.Random(seed))
    return augmented


def _replace_own_placeholders(pair: Pair) -> Pair:
    """Write a pair whose two sides have the same placeholders and tags as the model will be given such texts."""
    parts = find_protected(pair.source)
    if all(isinstance(part, str) for part in parts):
        return pair
    source, target = MaskedText.of(parts), MaskedText.of(find_protected(pair.target))
    if source.masks(Role.WALL) or not (hidden := with_stand_ins(source.text, source.slots)):
        return pair
    unused = {stand_in: source.slots[mask].text for stand_in, mask in hidden[1].items()}
    text = target.text
    for mask, slot in target.slots.items():
        if (stand_in := next((one for one, own in unused.items() if own == slot.text), None)) is None:
            return pair
        del unused[stand_in]
        text = text.replace(mask, stand_in)
    return pair if unused else Pair(hidden[0], tags_before_spaces(text))


def _add_stand_ins(pair: Pair, links: list[Link], generator: random.Random) -> Pair:
    """Put tags around some phrases, and stand-ins in the place of some other words, alike on both sides."""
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
        for link, stand_in, place in zip(chosen, WORD_STAND_INS, places, strict=False):
            start, end = link[side]
            space = " " if is_spaced(text[start:end]) else ""
            word = text[start:end]
            placed = {"before": stand_in + space + word, "after": word + space + stand_in, "instead": stand_in}
            edits.append(((start, end), placed[place]))
        edits += [((one[side][1],) * 2, tag) for one, tag in zip(closed, CLOSING_STAND_INS, strict=False)]
        edits += [((one[side][0],) * 2, tag) for one, tag in zip(opened, OPENING_STAND_INS, strict=False)]
        for (start, end), new in sorted(edits, key=lambda edit: edit[0])[::-1]:
            text = text[:start] + new + text[end:]
        return tags_before_spaces(text)

    return Pair(edited(0), edited(1))


def _choose_phrases(links: list[Link], count: int, generator: random.Random) -> list[Link]:
    """Choose up to `count` runs of linked words that are in one piece in the target too, and in the same order."""
    phrases: list[Link] = []
    for first in generator.sample(range(len(links)), len(links)):
        inside = links[first : first + generator.randint(1, _MAX_PHRASE_LINKS)]
        if len(phrases) == count:
            continue  # stopping here would change the later draws, and so the data of a resumed run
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
