"""Translates WebVTT subtitles. The header, notes, styles, cue names and cue settings stay."""

import re
from html import escape, unescape

from .job import Job
from .passages import BrokenDocument, limit_pieces
from .srt import MARKS, TIMING, Cue, find_cue_passages
from .text_files import read_text_file

# A cue's text is the lines after its times, up to an empty line or the next times.
_CUE = re.compile(rf"{TIMING}(?P<text>(?:(?:\r\n?|\n)(?!{TIMING})[^\r\n]+)*)")


class _WebVttCue(Cue):
    def read(self, source: str) -> str:
        return unescape(super().read(source))

    def escape(self, text: str) -> str:
        return escape(text, quote=False)


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    limit_pieces(file.text, MARKS, "lines and tags")
    cues = [cue.span("text") for cue in _CUE.finditer(file.text)]
    if file.text.strip() and not cues and not file.text.startswith("WEBVTT"):
        raise BrokenDocument("this is not WebVTT: it has no header and no cue.")
    return file.encode(job.rewrite_one(file.text, find_cue_passages(file.text, cues, _WebVttCue)))
