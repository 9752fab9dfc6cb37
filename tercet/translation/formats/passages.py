"""Replaces the text of a document in place.

A format says where its text is. Only those places are written again, so everything else keeps its exact bytes.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...data.languages import guess_language
from ...data.sources.source import Source
from ...errors import TercetError
from ...tokenization.boundaries import space_between
from ...utils.logging import logger
from ..segments import Segment, TranslateSegments

Span = tuple[int, int]  # start and end, in characters
Change = tuple[Span, str]  # a place, and the text that replaces it
Write = Callable[[list[str]], list[str] | None]  # escapes a passage's translated texts; None keeps the source

TEMPLATE_TAG = r"\{\{[^{}]*\}\}|\{%[^{}]*%\}"  # of Jinja, Liquid, Hugo and Vue
LINE_END = re.compile(r"\r\n?|\n")
_WRAP = re.compile(r"(?<![ \t])[ \t]*[\r\n][ \t\r\n]*")
_CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\ufffe\uffff]")


class BrokenDocument(TercetError):
    """Reports that a file does not follow its format. The registry adds the file's name."""


@dataclass(frozen=True)
class Passage(Segment):
    """Holds a segment with the place of each of its texts in the source."""

    spans: list[Span]
    write: Write

    def moved(self, move: Callable[[int], int]) -> "Passage":
        """Return the passage with its positions converted to those of the enclosing source."""
        return replace(self, spans=[(move(start), move(end)) for start, end in self.spans])


class LineNumbers:
    """Converts between positions in a text and its lines."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(match.end() for match in LINE_END.finditer(text))]

    def location(self, position: int) -> str:
        return f"line {bisect_right(self.starts, position)}"


@dataclass
class Job:
    """Translates the passages of one document. It keeps the changed texts, which show the model's language."""

    source: Source
    target: Path
    translate: TranslateSegments
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def rewrite(self, sources: Sequence[tuple[str, Sequence[Passage]]]) -> list[str]:
        """Return each text with its passages translated, in one call of `translate`."""
        translations = iter(self.translate([passage for _, passages in sources for passage in passages]))
        results = []
        for source, passages in sources:
            changes = []
            for passage in passages:
                if (texts := next(translations)) != passage.texts:
                    self.inputs.append(" ".join(passage.texts))
                    self.outputs.append(" ".join(texts))
                    changes += _changes(passage, texts)
            results.append(replace_spans(source, changes))
        return results

    def rewrite_one(self, source: str, passages: Iterable[Passage]) -> str:
        return self.rewrite([(source, list(passages))])[0]

    def language(self) -> str | None:
        """Return the language of the outputs. Returns None if it is unclear, or is the language of the inputs."""
        language = guess_language(self.outputs)
        return None if language == guess_language(self.inputs) else language


def line_end_of(text: str) -> str:
    return found[0] if (found := LINE_END.search(text)) else "\n"


def find_passage(
    source: str, span: Span, location: str, markups: Iterable[Span], read: Callable[[str], str], write: Write
) -> list[Passage]:
    """Return the passage in `span`, or nothing if no letter stands outside the markup. `read` undoes escapes."""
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
    texts = [read(source[left:right]) for left, right in spans]
    if not any(map(str.isalpha, "".join(texts))):
        return []
    return [Passage(location, texts, [source[left:right] for left, right in joined], spans, write)]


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


def escaping(escape: Callable[[str], str]) -> Write:
    """Make the `write` of a format whose escapes do not depend on the markup around a text."""
    return lambda texts: [escape(text) for text in texts]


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


def _changes(passage: Passage, texts: list[str]) -> list[Change]:
    if [text.split() for text in texts] == [text.split() for text in passage.texts]:
        return []  # the source keeps its own escapes and line breaks
    # A line break or a control character can break the format, unless the source shows that it is allowed.
    allowed = set("".join(passage.texts)) - set("\r\n")
    texts = [_CONTROL_CHARACTER.sub(lambda found: found[0] if found[0] in allowed else " ", text) for text in texts]
    texts[0] = texts[0].lstrip()
    texts[-1] = texts[-1].rstrip()
    if not "".join(texts).strip():
        logger.warning(f"{passage.location}: the translation is empty, so the source text is kept.")
        return []
    written = passage.write(texts)
    if written is None:
        logger.warning(f"{passage.location}: the translation would break the markup, so the source text is kept.")
        return []
    return list(zip(passage.spans, written, strict=True))
