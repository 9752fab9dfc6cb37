"""Finds the passages in one message of a program's catalogue, in JSON or PO."""

import re
from functools import partial
from typing import NamedTuple

from ..text.protected_text import PartKind, find_choice_syntax
from .passages import Passage, find_passage, spans_of, split_span


class FormatString(NamedTuple):
    """Describes the placeholders of a language whose special characters stand for themselves when they are doubled."""

    placeholder: re.Pattern[str]  # also matches the doubled characters, outside its first group
    special: str


PRINTF = FormatString(
    re.compile(r"%%|(%(?:\d+\$|\([^()]*\))?[-+ #0'I]*[\d*$]*(?:\.[\d*$]*)?(?:<PRI\w+>|(?:hh|ll|[hlLqjzt])?[a-zA-Z]))"),
    "%",
)
BRACES = FormatString(re.compile(r"\{\{|\}\}|(\{(?:[^{}]|\{[^{}]*\})*\})"), "{}")

_WRAP = re.compile(r"\r?\n(?=[a-z])")  # a line break inside a sentence
_SEPARATOR = re.compile(r"\r?\n(?![a-z])|\r(?!\n)|[\0-\t\v\f\x0e-\x1f]| \| | {3,}")  # Vue separates plurals by |


def find_passages(message: str, location: str, format_string: FormatString | None = None) -> list[Passage]:
    """Return a passage for each line of the message, and for each case of an ICU plural."""
    special = format_string.special if format_string else ""

    def read(text: str) -> str:
        for character in special:
            text = text.replace(character * 2, character)
        return text

    def write(has_wraps: bool, texts: list[str]) -> list[str]:
        if has_wraps:  # gettext refuses a translation that begins or ends with a line break, unless the source does
            texts = [text or " " for text in texts]
        return [text.translate({ord(character): character * 2 for character in special}) for text in texts]

    markups = spans_of(_WRAP, message)
    if format_string:
        markups += [match.span() for match in format_string.placeholder.finditer(message) if match[1]]
    separators = spans_of(_SEPARATOR, message)
    for span, part in find_choice_syntax(message):
        (separators if part.kind is PartKind.SEPARATOR else markups).append(span)
    passages = []
    for span, inside in split_span(separators, (0, len(message)), markups):
        has_wraps = "\n" in message[slice(*span)].strip()
        passages += find_passage(message, span, location, inside, read, partial(write, has_wraps))
    return passages
