"""Defines a catalogue of messages, whose existing translations are kept and whose missing ones are filled."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, Self

from ...data.corpus.languages import guess_language, is_other_language
from ...errors import TercetError
from ...utils.logging import logger
from ..languages import RecordedTranslation, are_different
from ..segments import TranslateSegments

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
