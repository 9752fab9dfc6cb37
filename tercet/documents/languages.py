"""Tells in which language a model has written, and whether two language tags mean different languages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..data.corpus.languages import guess_language
from .segments import Pieces, Segment, TranslateSegments

_CHINESE_SCRIPTS = ({"hans", "cn", "sg"}, {"hant", "tw", "hk", "mo"})


@dataclass
class RecordedTranslation:
    """Translates segments, and keeps the texts that have changed. An imported model does not name its languages."""

    translate: TranslateSegments
    sources: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def __call__(self, segments: Sequence[Segment]) -> list[Pieces]:
        translations = self.translate(segments)
        for segment, translation in zip(segments, translations, strict=True):
            if translation != segment.pieces:
                self.sources.append(_words(segment.pieces))
                self.outputs.append(_words(translation))
        return translations

    def language(self) -> str | None:
        """Return the language of the outputs. Returns None if it is unclear, or is the language of the sources."""
        language = guess_language(self.outputs)
        return None if language == guess_language(self.sources) else language


def are_different(tag: str | None, other_tag: str | None) -> bool:
    """Return whether two tags name different languages or Chinese scripts. `de` and `de_AT` count as the same."""
    if not tag or not other_tag:
        return False
    first, second = (re.split("[-_@.]", one.lower()) for one in (tag, other_tag))
    if first[0] != "zh" or second[0] != "zh":
        return first[0] != second[0]
    return all(script & {*first[1:2], *second[1:2]} for script in _CHINESE_SCRIPTS)


def _words(pieces: Pieces) -> str:
    return " ".join(piece for piece in pieces if isinstance(piece, str))
