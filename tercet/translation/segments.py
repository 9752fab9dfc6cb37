"""Defines the segment, which a document format hands to the translator, and converts it for the text layer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .text.protected_text import PartKind, Parts, Protected, text_of

_LINE_BREAK = re.compile(r"[\r\n]|<br\b|\\N", re.IGNORECASE)
# Code, an image, an address or a placeholder takes the place of a word.
_WORD = re.compile(
    r"`|!\[|\$|[%:@|][({<\w]|\w_|--\w|\+\+|\\[(\[]|\{[^\\]|<[?%]|<\w+://|<[^\s<>]+@|^https?://"
    r"|<(code|kbd|samp|var|tt|img|input|math|ph|x)\b"
)
# What a link or a tag holds says nothing about the place that it takes in the sentence.
_TARGET = re.compile(
    r"""\]\((?:[^()]|\([^()]*\))*+\)|\]\[[^\[\]]*\]|\s[\w:@.-]++=(?:"[^"]*"|'[^']*'|[^\s<>]*)|<!--[^<>]*>|(?<=<)/?\w+:(?!/)"""
    r"|\A(?::[\w:]+:)?`\Z|\s<[^<>]*>`_*|<\d[\d:.]*>"  # the two ends of a link in reStructuredText, and a time
)
_TAG_OR_CODE = re.compile(r"<[^<>]*>|`[^`]*`|\([^()]*\)|\{[^{}]*\}+")


@dataclass(frozen=True)
class Segment:
    """Holds text that is translated together: a paragraph, a heading, a subtitle, a message or a table's cell.

    The markup, such as inline tags and code spans, keeps its order. So a translation is only a new list of `texts`.
    """

    location: str  # for messages, such as "line 12" or "key menu.open"
    texts: list[str]  # plain text around the markups, so one more than those. Any of the texts may be empty.
    markups: list[str]

    def with_markup(self, texts: Sequence[str]) -> str:
        """Join the segment's own texts, or their translation, with the markup between them."""
        return texts[0] + "".join(markup + text for markup, text in zip(self.markups, texts[1:], strict=True))


TranslateSegments = Callable[[Sequence[Segment]], list[list[str]]]  # returns the new texts of each segment


@dataclass(frozen=True, eq=False, kw_only=True)
class _Markup(Protected):
    space_before: str  # a space that was added for the model, and is taken out of the translation again
    space_after: str


def to_parts(segment: Segment) -> Parts:
    """Protect the markup. Markup that holds the space between two words, as `</b> <i>` does, gets a visible space."""
    parts: Parts = [segment.texts[0]]
    for markup, (before, after) in zip(segment.markups, pairwise(segment.texts), strict=True):
        kind = _kind_of(markup)
        holds_space = kind is not PartKind.BREAK and " " in _TAG_OR_CODE.sub("", _TARGET.sub("", markup))
        left = " " if holds_space and kind is PartKind.WORD and before[-1:].strip() else ""
        right = " " if holds_space and after[:1].strip() else ""
        parts += [left, _Markup(markup, kind, space_before=left, space_after=right), right, after]
    return [part for part in parts if part]


def to_texts(parts: Parts) -> list[str]:
    """Return the texts around the segment's markup. Any other protected part is plain text to the format."""
    texts = [""]
    for part in parts:
        if isinstance(part, _Markup):
            texts.append("")
        else:
            texts[-1] += text_of([part])
    for index, markup in enumerate(part for part in parts if isinstance(part, _Markup)):
        texts[index] = texts[index].removesuffix(markup.space_before)
        texts[index + 1] = texts[index + 1].removeprefix(markup.space_after)
    return texts


def _kind_of(markup: str) -> PartKind:
    if _LINE_BREAK.search(_TAG_OR_CODE.sub(lambda tag: " ".join(tag[0].split()), markup)):
        return PartKind.BREAK
    return PartKind.WORD if _WORD.search(_TARGET.sub("", markup)) else PartKind.TAG
