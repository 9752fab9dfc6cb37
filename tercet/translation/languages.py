"""Tells simplified from traditional Chinese, and converts one into the other with OpenCC.

Tells in which language a model has written, and whether two language tags mean different languages.

MERGED: rewrite this docstring as one idea.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ..data.languages import guess_language
from ..tokenization.boundaries import has_han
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


SCRIPTS = ("simplified", "traditional")

# Traditional means Taiwan's standard forms, such as 為 and 裡. Words are not replaced: 软件 becomes 軟件, not 軟體.
_CONVERSIONS = {"simplified": "tw2s", "traditional": "s2tw"}
_KANA = re.compile("[\u3041-\u3096\u30a1-\u30fa]")


def script_of(text: str) -> str | None:
    """Return a text's script, or None if it is not Chinese or has only characters that both scripts share."""
    if not has_han(text) or _KANA.search(text):
        return None
    if _converter("t2s").convert(text) != text:
        return "traditional"
    # Some characters, such as 后 and 里, are traditional too. Big5 has those.
    changed = set(text).difference(_converter("s2t").convert(text))
    return "simplified" if any(not character.encode("big5", "ignore") for character in changed) else None


def in_script(text: str, script: str) -> str:
    """Convert a text that has characters of the other script. Any other text is returned as it is."""
    found = script_of(text)
    is_mixed = found == script == "traditional" and script_of(_outside_big5(text)) == "simplified"
    return _converter(_CONVERSIONS[script]).convert(text) if is_mixed or found not in (None, script) else text


def _outside_big5(text: str) -> str:
    return "".join(character for character in text if not character.encode("big5", "ignore"))


@cache
def _converter(name: str) -> Any:
    from opencc import OpenCC

    return OpenCC(name)
