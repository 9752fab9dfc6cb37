"""Translates WebVTT subtitles. The header, notes, styles, cue names and cue settings stay."""

import re
from functools import partial
from html import escape, unescape

from ..segments import TranslateSegments
from .passages import BrokenDocument
from .srt import TIMING, translate_cues

# A cue's text is the lines after its times, up to an empty line or the next times.
_CUE = re.compile(rf"{TIMING}(?P<text>(?:(?:\r\n?|\n)(?!{TIMING})[^\r\n]+)*)")


def translate_text(text: str, translate: TranslateSegments) -> str:
    cues = [cue.span("text") for cue in _CUE.finditer(text)]
    if text.strip() and not cues and not text.startswith("WEBVTT"):
        raise BrokenDocument("this is not WebVTT: it has no header and no cue.")
    return translate_cues(text, cues, unescape, partial(escape, quote=False), translate)
