"""Replaces the text of a document in place.

A format says where its text is. Only those places are written again, so everything else keeps its exact bytes.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ...errors import TercetError
from ...tokenization.boundaries import space_between
from ..segments import Segment
from .templates import template_tags

Span = tuple[int, int]  # start and end, in characters
Change = tuple[Span, str]  # a place, and the text that replaces it

MAX_PIECES = 500_000  # each line, tag or value can become a passage, which takes about 2 kB
MAX_PARAGRAPH_CHARACTERS = 1_000_000

LINE_END = re.compile(r"\r\n?|\n")
_WRAP = re.compile(r"(?<![ \t])[ \t]*[\r\n][ \t\r\n]*")


class BrokenDocument(TercetError):
    """Reports that a file does not follow its format, or is past a limit. The registry adds the file's name."""


class Syntax:
    """Reads and writes the texts of a passage. A format overrides what differs from plain text."""

    def read(self, source: str) -> str:
        """Undo the escapes."""
        return source

    def escape(self, text: str) -> str:
        return text

    def write(self, passage: "Passage", texts: list[str]) -> list[str]:
        """Return what replaces the passage's `sources`. Override this if an escape depends on the markup beside it."""
        return list(map(self.escape, texts))

    def spelling(self, source: str) -> str:
        """Return the same string for two sources that mean the same, such as `&` and `&amp;` in HTML."""
        return self.read(source)

    def structure(self, source: str) -> object:
        """Parse a whole passage, and return its markup."""
        return template_tags(source)

    def keeps_structure(self, source: str, written: str) -> bool:
        return self.structure(source) == self.structure(written)


@dataclass(frozen=True)
class Passage(Segment):
    """Holds a segment with the place of each of its texts in the source."""

    spans: list[Span]
    sources: list[str]  # the texts as the file spells them
    syntax: Syntax

    def moved(self, move: Callable[[int], int]) -> "Passage":
        """Return the passage with its positions converted to those of the enclosing source."""
        return replace(self, spans=[(move(start), move(end)) for start, end in self.spans])


class LineNumbers:
    """Converts between positions in a text and its lines."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(match.end() for match in LINE_END.finditer(text))]

    def location(self, position: int) -> str:
        return f"line {bisect_right(self.starts, position)}"


def limit_pieces(text: str, marks: str, what: str, limit: int = MAX_PIECES) -> None:
    """Refuse a text with too many line ends and matches of `marks`, before a parser fills the memory with them."""
    if len(text) > limit and any(islice(re.finditer(rf"\r\n?|\n|{marks}", text), limit, None)):
        raise BrokenDocument(f"it has more than the limit of {limit:,} {what}. Split it.")


def limit_length(characters: int, location: str) -> None:
    if characters > MAX_PARAGRAPH_CHARACTERS:
        limit = f"the limit of {MAX_PARAGRAPH_CHARACTERS:,} characters"
        raise BrokenDocument(f"{location}: one paragraph has more than {limit}. Divide it.")


def line_end_of(text: str) -> str:
    return found[0] if (found := LINE_END.search(text)) else "\n"


def find_passage(source: str, span: Span, location: str, markups: Iterable[Span], syntax: Syntax) -> list[Passage]:
    """Return the passage in `span`, or nothing if no letter or digit stands outside the markup."""
    start, end = span
    content = source[start:end]
    start, end = end - len(content.lstrip()), start + len(content.rstrip())
    joined: list[Span] = []  # markup with nothing but white space between counts as one
    for left, right in sorted((max(left, start), min(right, end)) for left, right in markups):
        if left >= right:
            continue
        if joined and not source[joined[-1][1] : left].strip():
            joined[-1] = (joined[-1][0], max(joined[-1][1], right))
        else:
            joined.append((left, right))
    spans = list(spans_between(joined, start, end))
    sources = [source[left:right] for left, right in spans]
    limit_length(sum(map(len, sources)), location)
    texts = list(map(syntax.read, sources))
    if not any(map(str.isalnum, "".join(texts))):
        return []
    return [Passage(location, texts, [source[left:right] for left, right in joined], spans, sources, syntax)]


def spans_between(separators: Iterable[Span], start: int, end: int) -> Iterator[Span]:
    """Yield what is left of `start` to `end` around the sorted separators."""
    for left, right in separators:
        yield start, max(start, left)
        start = max(start, right)
    yield start, max(start, end)


def split_span(separators: Iterable[Span], span: Span, markups: Iterable[Span]) -> Iterator[tuple[Span, list[Span]]]:
    """Yield each part of `span` between the separators, with the markup that reaches into that part."""
    waiting = sorted(markups, reverse=True)
    inside: list[Span] = []
    for start, end in spans_between(sorted(separators), *span):
        inside = [markup for markup in inside if markup[1] > start]
        while waiting and waiting[-1][0] < end:
            inside.append(waiting.pop())
        yield (start, end), inside


def spans_of(pattern: re.Pattern[str], source: str, span: Span | None = None) -> list[Span]:
    return [match.span() for match in pattern.finditer(source, *(span or (0, len(source))))]


def unwrap(text: str) -> str:
    """Join wrapped lines with a space, or with nothing in Chinese."""

    def separator(wrap: re.Match[str]) -> str:
        return space_between(text[wrap.start() - 1 : wrap.start()] or " ", text[wrap.end() : wrap.end() + 1] or " ")

    return _WRAP.sub(separator, text)


def replace_spans(source: str, changes: Iterable[Change]) -> str:
    """Apply changes that do not overlap. Texts that are inserted at one place keep their order."""
    parts = []
    position = 0
    for (start, end), text in sorted(changes, key=lambda change: change[0]):
        parts += [source[position:start], text]
        position = end
    return "".join([*parts, source[position:]])
