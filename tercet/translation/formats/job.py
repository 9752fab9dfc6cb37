"""Translates the passages of one document, and keeps the source wherever a translation would harm the markup.

Each passage is checked twice. Before the model reads it, it is written back untranslated, and must equal its source.
That fails for markup that the format does not know. Afterwards, its translation must have the source's structure.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...data.languages import guess_language
from ...data.sources.source import Source
from ...utils.logging import logger
from ..segments import Segment, TranslateSegments
from ..text.protected_text import has_letters
from .passages import Change, Passage, replace_spans

ReportKept = Callable[[Segment, str], None]  # gets a segment that stays in the source language, and the reason

_CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\ufffe\uffff]")


def warn_of_kept(segment: Segment, reason: str) -> None:
    logger.warning(f"{segment.location}: {reason}.")


@dataclass
class Job:
    """Holds one document's translator. It keeps the changed texts, which show the model's language."""

    source: Source
    target: Path
    translate: TranslateSegments
    report_kept: ReportKept
    with_numbers: bool  # whether the model also gets passages without letters, such as a date
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def rewrite(self, sources: Iterable[tuple[str, Iterable[Passage]]]) -> list[str]:
        """Return each text with its passages translated, in one call of `translate`."""
        chosen = [(source, list(filter(self._is_for_the_model, passages))) for source, passages in sources]
        translations = iter(self.translate([passage for _, passages in chosen for passage in passages]))
        return [
            replace_spans(source, (change for one in passages for change in self._changes(one, next(translations))))
            for source, passages in chosen
        ]

    def rewrite_one(self, source: str, passages: Iterable[Passage]) -> str:
        return self.rewrite([(source, passages)])[0]

    def language(self) -> str | None:
        """Return the language of the outputs. Returns None if it is unclear, or is the language of the inputs."""
        language = guess_language(self.outputs)
        return None if language == guess_language(self.inputs) else language

    def _is_for_the_model(self, passage: Passage) -> bool:
        if not self.with_numbers and not any(map(has_letters, passage.texts)):
            return False
        written = passage.syntax.write(passage, passage.texts)
        if written == passage.sources:
            return True
        before, after = (
            ["".join(passage.syntax.spelling(text).split()) for text in texts] for texts in (passage.sources, written)
        )
        if before == after and _keeps_structure(passage, written):
            return True
        self.report_kept(passage, "the text has markup that tercet does not know, so the source text is kept")
        return False

    def _changes(self, passage: Passage, texts: list[str]) -> Iterable[Change]:
        if [text.split() for text in texts] == [text.split() for text in passage.texts]:
            return []  # the source keeps its own escapes and line breaks
        self.inputs.append(" ".join(passage.texts))
        self.outputs.append(" ".join(texts))
        # A line break or a control character can break the format, unless the source shows that it is allowed.
        allowed = set("".join(passage.texts)) - set("\r\n")
        texts = [_CONTROL_CHARACTER.sub(lambda sign: sign[0] if sign[0] in allowed else " ", text) for text in texts]
        texts[0] = texts[0].lstrip()
        texts[-1] = texts[-1].rstrip()
        if not "".join(texts).strip():
            self.report_kept(passage, "the translation is empty, so the source text is kept")
            return []
        written = passage.syntax.write(passage, texts)
        if not _keeps_structure(passage, written):
            self.report_kept(passage, "the translation would break the markup, so the source text is kept")
            return []
        return zip(passage.spans, written, strict=True)


def _keeps_structure(passage: Passage, written: list[str]) -> bool:
    return passage.syntax.keeps_structure(passage.with_markup(passage.sources), passage.with_markup(written))
