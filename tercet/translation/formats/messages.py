"""Finds the passages in one message of a program's catalogue, in JSON or PO."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import category

from ..text.protected_text import PartKind, find_choice_syntax
from .message_markup import SUBSTITUTION, Construct, find_constructs
from .passages import Passage, Syntax, find_passage, spans_of, split_span


class FormatString(NamedTuple):
    """Describes the placeholders of a language whose special characters stand for themselves when they are doubled."""

    placeholder: re.Pattern[str]  # also matches the doubled characters, outside its first group
    special: str


PRINTF = FormatString(
    re.compile(
        r"%%|(%(?:\d+\$|\([^()]*\))?[-+ #0'I]*+[\d*$]*+(?:\.[\d*$]*)?(?:<PRI\w+>|(?:hh|ll|[hlLqjzt])?[a-zA-Z@]))"
    ),
    "%",
)
BRACES = FormatString(re.compile(r"\{\{|\}\}|(\{(?:[^{}]|\{[^{}]*\})*+\})"), "{}")
MARKS = r"[\\{}|%$@`*#\[\0-\t]| {3}\S|:\w|\b__|_\b|--\w"  # what can divide a message, as a file spells it

_WRAP = re.compile(r"\r?\n(?=[a-z])")  # a line break inside a sentence
# Vue and Laravel separate plurals by |, and Laravel's may begin with a range. Inside code or a tag, | means nothing.
_SEPARATOR = re.compile(
    rf"{SUBSTITUTION}|\{{\{{[^{{}}\n]*\}}\}}|`++[^`'\n\t]*`+"
    r"|(?P<separator>\r?\n(?![a-z])|\r(?!\n)|[\0-\t\v\f\x0e-\x1f]| {3,}|(?:\A|\|) ?\[\d+, ?[\d*]+\]|\|)"
)


@dataclass
class _Message(Syntax):
    """Knows what one message is made of. A sign that the message does not use as markup is text in its translation."""

    format_string: FormatString | None
    signs: str  # those that divide the message into cases
    starts: dict[int, Construct]  # by the position where the text before each one ends
    ends: dict[int, Construct]
    inner_edges: set[int]  # where the text inside a construct starts or ends

    def read(self, source: str) -> str:
        for character in self.format_string.special if self.format_string else "":
            source = source.replace(character * 2, character)
        return source

    def escape(self, text: str) -> str:
        for character in self.format_string.special if self.format_string else "":
            text = text.replace(character, character * 2)
        return text

    def write(self, passage: Passage, texts: list[str]) -> list[str]:
        texts = [self._spaced(text, *span) for text, span in zip(texts, passage.spans, strict=True)]
        if any("\n" in markup for markup in passage.markups):
            # gettext refuses a translation that begins or ends with a line break, unless the source does.
            texts = [text or (source and " ") for text, source in zip(texts, passage.sources, strict=True)]
        return super().write(passage, texts)

    def spelling(self, source: str) -> str:
        return source

    def structure(self, source: str) -> object:
        placeholders = self.format_string.placeholder.findall(source) if self.format_string else []
        constructs = find_constructs(source) if self.starts else ()
        markups = [source[start:end] for construct in constructs for start, end in construct.markups]
        return list(filter(None, placeholders)), markups, list(map(source.count, self.signs))

    def _spaced(self, text: str, start: int, end: int) -> str:
        """Put the spaces outside the markup, and add one where the markup must not touch the text."""
        if start in self.inner_edges:
            text = text.lstrip()
        if end in self.inner_edges:
            text = text.rstrip()
        if _touches(self.ends.get(start), text[:1], "Ps"):
            text = f" {text}"
        if _touches(self.starts.get(end), text[-1:], "Pe"):
            text = f"{text} "
        return text


def _touches(construct: Construct | None, character: str, bracket: str) -> bool:
    """Return whether a character would hide the construct beside it. `bracket` is a category of Unicode."""
    if not construct or not character:
        return False
    return construct.needs_spaces and (character.isalnum() or category(character) == bracket)


def find_passages(message: str, location: str, format_string: FormatString | None = None) -> Iterator[Passage]:
    """Yield a passage for each line of the message, and for each case of an ICU plural."""
    constructs = list(find_constructs(message))
    markups = spans_of(_WRAP, message) + [span for construct in constructs for span in construct.markups]
    if format_string:
        markups += [match.span() for match in format_string.placeholder.finditer(message) if match[1]]
    separators = [match.span() for match in _SEPARATOR.finditer(message) if match["separator"]]
    choices = list(find_choice_syntax(message))
    for span, part in choices:
        (separators if part.kind is PartKind.SEPARATOR else markups).append(span)
    syntax = _Message(
        format_string,
        signs=("{}" if choices else "") + ("|" if "|" in message else ""),
        starts={construct.span[0]: construct for construct in constructs},
        ends={construct.span[1]: construct for construct in constructs},
        inner_edges={edge for construct in constructs for edge in construct.text or ()},
    )
    for span, inside in split_span(separators, (0, len(message)), markups):
        yield from find_passage(message, span, location, inside, syntax)
