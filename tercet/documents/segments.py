"""Defines what a document format hands to a translator, and gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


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
