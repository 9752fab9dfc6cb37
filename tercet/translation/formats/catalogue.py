"""Translates a catalogue of messages. An existing output keeps its translations, and gets only the missing ones."""

import codecs
import re
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from ...data.languages import guess_language, is_other_language
from ...data.sources.source import Source
from ...errors import TercetError
from ...utils.logging import logger
from .job import Job
from .passages import BrokenDocument
from .text_files import is_utf8, read_document, read_text_file

_CHINESE_SCRIPTS = ({"hans", "cn", "sg"}, {"hant", "tw", "hk", "mo"})
_ENOUGH_TRANSLATIONS = 10  # to be sure of a catalogue's language


class Filled(NamedTuple):
    text: str
    kept: list[str]  # the translations that were there already
    filled: int


class Catalogue(ABC):
    """Holds a parsed catalogue. A text that does not follow the format raises `BrokenDocument`."""

    charset: re.Pattern[str] | None = None  # finds the format's declaration of an encoding
    max_bytes: int | None = None  # if the format's limit is not that of other documents
    language: str | None = None  # the target language that the file declares

    def __init__(self, text: str) -> None:
        self.text = text

    @abstractmethod
    def fill(self, earlier: Self | None, job: Job) -> Filled:
        """Return `earlier` with the messages that it lacks translated. Without `earlier`, translate this catalogue."""

    @classmethod
    def translate_file(cls, job: Job) -> bytes:
        """Return the new content of the target. An existing target keeps its encoding."""
        source, target = job.source, job.target
        file = read_text_file(source, cls.charset, read_document(source, cls.max_bytes))
        catalogue = cls(file.text)
        content = read_document(Source(str(target)), cls.max_bytes) if target.is_file() else b""
        if not content.removeprefix(codecs.BOM_UTF8).strip():
            return file.encode(catalogue._checked_text(None, job))
        encoding = None if is_utf8(content) else source.encoding
        earlier = read_text_file(Source(str(target), encoding=encoding), cls.charset, content)
        try:
            return earlier.encode(catalogue._checked_text(cls(earlier.text), job))
        except BrokenDocument as error:
            raise TercetError(
                f"Cannot add the messages of {source} to {target}: {error} {target} is unchanged. "
                "Correct it, or choose another --output."
            ) from error

    def _checked_text(self, earlier: Self | None, job: Job) -> str:
        """Fill the catalogue, and say what was kept. Refuses to mix two languages in one catalogue."""
        declared = (earlier or self).language
        if _are_different(self.language, declared):
            raise TercetError(
                f"{job.target} is a catalogue for {declared}, and the input is one for {self.language}. "
                "Choose another --output."
            )
        result = self.fill(earlier, job)
        if result.kept or declared:
            _check_language(job, result.kept, declared)
        logger.info(f"Kept {len(result.kept):,} existing translations, and filled {result.filled:,} missing ones.")
        return result.text


def mention_changed_sources(names: list[str]) -> None:
    if names:
        logger.warning(
            f"The source text of {len(names):,} kept translations has changed, so check them: {', '.join(names[:10])}."
        )


def _check_language(job: Job, kept: list[str], declared: str | None) -> None:
    if (written := job.language()) is None or (declared and not _are_different(written, declared)):
        return
    found = guess_language(kept) if len(kept) >= _ENOUGH_TRANSLATIONS else None
    if found and is_other_language(" ".join(job.outputs), found):
        raise TercetError(
            f"The translations for {job.target} are in the language {found}, but the model writes {written}. "
            "Choose another model, or another --output."
        )
    if declared and not found:
        logger.warning(f"{job.target} is a catalogue for {declared}, but the model seems to write {written}.")


def _are_different(tag: str | None, other_tag: str | None) -> bool:
    """Return whether two tags name different languages or Chinese scripts. `de` and `de_AT` count as the same."""
    if not tag or not other_tag:
        return False
    first, second = (re.split("[-_@.]", one.lower()) for one in (tag, other_tag))
    if first[0] != "zh" or second[0] != "zh":
        return first[0] != second[0]
    return all(script & {*first[1:2], *second[1:2]} for script in _CHINESE_SCRIPTS)
