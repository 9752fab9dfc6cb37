"""Translates WebVTT subtitles. The header, notes, styles, cue names and cue settings stay."""

import re
from functools import partial
from html import escape, unescape

from .passages import BrokenDocument, Job
from .srt import TIMING, find_cue_passages
from .text_files import read_text_file

# A cue's text is the lines after its times, up to an empty line or the next times.
_CUE = re.compile(rf"{TIMING}(?P<text>(?:(?:\r\n?|\n)(?!{TIMING})[^\r\n]+)*)")


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    cues = [cue.span("text") for cue in _CUE.finditer(file.text)]
    if file.text.strip() and not cues and not file.text.startswith("WEBVTT"):
        raise BrokenDocument("this is not WebVTT: it has no header and no cue.")
    passages = find_cue_passages(file.text, cues, unescape, partial(escape, quote=False))
    return file.encode(job.rewrite_one(file.text, passages))
