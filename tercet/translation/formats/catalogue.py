"""Finds the passages in one message of a program's catalogue, in JSON or PO.

Defines a catalogue of messages, whose existing translations are kept and whose missing ones are filled.

MERGED: rewrite this docstring as one idea.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from ...data.languages import guess_language, is_other_language
from ...errors import TercetError
from ...utils.logging import logger
from ..languages import RecordedTranslation, are_different
from ..segments import TranslateSegments
from .passages import Passage, Span, find_passage, spans_of, split_at

_ENOUGH_TRANSLATIONS = 10  # to be sure of a catalogue's language


class Filled(NamedTuple):
    text: str
    kept: list[str]  # the translations that were there already
    filled: int


class Catalogue(ABC):
    """Holds a parsed catalogue. A text that does not follow the format raises `BrokenDocument`."""

    language: str | None = None  # the target language that the file declares

    def __init__(self, text: str) -> None:
        self.text = text

    @abstractmethod
    def fill(self, earlier: Self | None, translate: TranslateSegments) -> Filled:
        """Return `earlier` with the messages that it lacks translated. Without `earlier`, translate this catalogue."""


def fill_catalogue(source: Catalogue, earlier: Catalogue | None, target: Path, translate: TranslateSegments) -> str:
    """Return the text for `target`, and say what was kept. Refuses to mix two languages in one catalogue."""
    declared = (earlier or source).language
    if are_different(source.language, declared):
        raise TercetError(
            f"{target} is a catalogue for {declared}, and the input is one for {source.language}. "
            "Choose another --output."
        )
    recorded = RecordedTranslation(translate)
    result = source.fill(earlier, recorded)
    if result.kept or declared:
        _check_language(recorded, result.kept, declared, target)
    logger.info(f"Kept {len(result.kept):,} existing translations, and filled {result.filled:,} missing ones.")
    return result.text


def mention_changed_sources(names: list[str]) -> None:
    if names:
        logger.warning(
            f"The source text of {len(names):,} kept translations has changed, so check them: {', '.join(names[:10])}."
        )


def _check_language(recorded: RecordedTranslation, kept: list[str], declared: str | None, target: Path) -> None:
    if (written := recorded.language()) is None or (declared and not are_different(written, declared)):
        return
    found = guess_language(kept) if len(kept) >= _ENOUGH_TRANSLATIONS else None
    if found and is_other_language(" ".join(recorded.outputs), found):
        raise TercetError(
            f"The translations for {target} are in the language {found}, but the model writes {written}. "
            "Choose another model, or another --output."
        )
    if declared and not found:
        logger.warning(f"{target} is a catalogue for {declared}, but the model seems to write {written}.")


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
_ICU_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")
_ICU_ARGUMENT = re.compile(r"\{[^{}]*\}|#")


def find_passages(message: str, location: str, format_string: FormatString | None = None) -> list[Passage]:
    """Return a passage for each line of the message, and for each case of an ICU plural."""
    choices = list(_icu_syntax(message))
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
    passages = []
    for span, inside in split_at(choices + spans_of(_SEPARATOR, message), (0, len(message)), markups):
        arguments = spans_of(_ICU_ARGUMENT, message, span) if choices else []
        has_wraps = "\n" in message[slice(*span)].strip()
        passages += find_passage(message, span, location, inside + arguments, read, partial(write, has_wraps))
    return passages


def _icu_syntax(message: str) -> Iterator[Span]:
    """Yield what surrounds the cases in `{count, plural, one {# file} other {# files}}`."""
    if not _ICU_CHOICE.search(message):
        return
    open_braces: list[str] = []
    start = 0
    for brace in re.finditer("[{}]", message):
        inside = open_braces[-1] if open_braces else ""
        if brace[0] == "{":
            if inside == "choice":
                open_braces.append("case")
                yield start, brace.end()
            elif _ICU_CHOICE.match(message, brace.start()):
                open_braces.append("choice")
                start = brace.start()
            else:
                open_braces.append("argument")
        elif inside:
            open_braces.pop()
            if inside == "case":
                start = brace.start()
            elif inside == "choice":
                yield start, brace.end()
