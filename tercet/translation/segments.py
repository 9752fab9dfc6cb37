"""Converts between a format's pieces and the parts that a translator takes, which know what each markup does.

Defines what a document format hands to a translator, and gets back.

MERGED: rewrite this docstring as one idea.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .text.protected_text import PartKind, Parts, Protected


@dataclass(frozen=True)
class Markup:
    """Stands for something inside a sentence that must come through exactly, such as an inline tag or a code span."""

    text: str


Pieces = tuple[str | Markup, ...]  # the strings are plain text, with the format's escapes undone


@dataclass(frozen=True)
class Segment:
    """Holds text that is translated together: a paragraph, a heading, a subtitle or a message."""

    location: str  # for messages, such as "line 12" or "key menu.open"
    pieces: Pieces


# Gives the translation of each segment. A translation has the segment's own Markup objects, each once, in their order.
TranslateSegments = Callable[[Sequence[Segment]], list[Pieces]]


_LINE_BREAK = re.compile(r"[\r\n]|<br\b|\\N", re.IGNORECASE)
# Code, an image, an address or a placeholder takes the place of a word.
_WORD = re.compile(r"`|!\[|\$|%[({\w]|\{[^\\]|<\w+://|<\S+@|<(code|kbd|samp|var|tt|img|input|math|ph|x)\b|^https?://")
_TAG_OR_CODE = re.compile(r"<[^<>]*>|`[^`]*`|\([^()]*\)|\{[^{}]*\}+")


@dataclass(frozen=True, eq=False, kw_only=True)
class _ProtectedMarkup(Protected):
    markup: Markup
    space_before: bool = False  # whether a space was added for the model, and is taken out of the translation
    space_after: bool = False


def to_parts(pieces: Pieces) -> Parts:
    """Markup that holds the space between two words, as `</b> <i>` does, gets a space that the model can see."""
    parts: Parts = []
    for before, piece, after in zip(("", *pieces), pieces, (*pieces[1:], ""), strict=False):
        if isinstance(piece, str):
            parts.append(piece)
            continue
        role = _role_of(piece.text)
        holds_space = role is not PartKind.BREAK and " " in _TAG_OR_CODE.sub("", piece.text)
        space_before = holds_space and role is PartKind.WORD and isinstance(before, str) and bool(before[-1:].strip())
        space_after = holds_space and isinstance(after, str) and bool(after[:1].strip())
        protected = _ProtectedMarkup(piece.text, role, markup=piece, space_before=space_before, space_after=space_after)
        parts += [" "] if space_before else []
        parts += [protected, " "] if space_after else [protected]
    return parts


def to_pieces(parts: Parts) -> Pieces:
    """Give the format its own markup again. To the format, all else is plain text."""
    markups = [part for part in parts if isinstance(part, _ProtectedMarkup)]
    texts = [""]
    for part in parts:
        if isinstance(part, _ProtectedMarkup):
            texts.append("")
        else:
            texts[-1] += part if isinstance(part, str) else part.text
    pieces: list[str | Markup] = []
    for index, markup in enumerate(markups):
        pieces += [texts[index].removesuffix(" ") if markup.space_before else texts[index], markup.markup]
        if markup.space_after:
            texts[index + 1] = texts[index + 1].removeprefix(" ")
    return tuple(piece for piece in (*pieces, texts[-1]) if piece)


def _role_of(markup: str) -> PartKind:
    if _LINE_BREAK.search(_TAG_OR_CODE.sub(lambda tag: " ".join(tag[0].split()), markup)):
        return PartKind.BREAK
    return PartKind.WORD if _WORD.search(re.sub(r"\]\([^()]*\)|\s[\w-]+=\"[^\"]*\"", "", markup)) else PartKind.TAG
