"""Translates SubRip subtitles. The WebVTT format shares the reading of a cue.

pysubs2 reads subtitles for training, but cannot write a file back: it renumbers cues and drops their settings.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from unicodedata import east_asian_width

from ...tokenization.boundaries import halve, space_between
from .passages import (
    LINE_END,
    BrokenDocument,
    Job,
    LineNumbers,
    Passage,
    Span,
    find_passage,
    spans_between,
    spans_of,
    unwrap,
)
from .text_files import read_text_file

_LINE_COLUMNS = 42  # the usual limit for a line of a subtitle; a Chinese character takes two columns
_LINE_START = r"(?<![^\r\n])(?!(?<=\r)\n)"
TIMING = rf"{_LINE_START}[ \t]*-?\d+:[\d:.,]+[ \t]*--?>[^\r\n]*"
_NUMBER_AND_TIMING = re.compile(rf"(?:{_LINE_START}[ \t\ufeff]*\d+[ \t]*[\r\n]+)?{TIMING}")

_TAG = r"</?[a-zA-Z][^<>\r\n]*>|<\d[\d:.]+>|\{\\[^{}]*\}"
_MARKUP = re.compile(rf"{_TAG}|[♪♫]+")
_STYLE_OF_EACH_LINE = re.compile(r"</([ibu])>([ \t]*[\r\n]+)<\1>")
_SPEAKER = rf"(?:{_TAG})*[ \t]*(?:[-–—](?!\d)|>>|&gt;&gt;)|<v[ .][^<>]*>"
# A passage ends before another speaker and at an empty line. A position such as {\an8} stays at the start.
_SEPARATOR = re.compile(rf"{_LINE_START}(?:{_SPEAKER}|[ \t]*[\r\n]|\{{\\[^{{}}]*\}})")


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    headers = spans_of(_NUMBER_AND_TIMING, file.text)
    if file.text.strip() and not headers:
        raise BrokenDocument("these are not subtitles: no line has times such as 00:00:01,000 --> 00:00:02,000.")
    cues = [(start, end) for (_, start), (end, _) in pairwise([*headers, (len(file.text), 0)])]
    return file.encode(job.rewrite_one(file.text, find_cue_passages(file.text, cues, str, _disarm)))


def find_cue_passages(
    text: str, cues: list[Span], unescape: Callable[[str], str], escape: Callable[[str], str]
) -> Iterator[Passage]:
    def read(source: str) -> str:
        return unescape(unwrap(_STYLE_OF_EACH_LINE.sub(r"\2", source)))

    lines = LineNumbers(text)
    for cue in cues:
        for start, end in spans_between(spans_of(_SEPARATOR, text, cue), *cue):
            words = text[start:end].strip()
            start = text.index(words, start)
            line_end = LINE_END.search(words)
            # Two lines in italics are one sentence in italics.
            joined = _STYLE_OF_EACH_LINE.sub(lambda tags: " " * len(tags[0]), words)
            markups = [(start + left, start + right) for left, right in spans_of(_MARKUP, joined)]
            write = partial(_write, escape, line_end[0] if line_end else "")
            yield from find_passage(text, (start, end), lines.location(start), markups, read, write)


def _write(escape: Callable[[str], str], line_end: str, texts: list[str]) -> list[str]:
    """Escape the texts. If the source had several lines, a long translation gets two."""
    whole = "".join(texts)
    columns = sum(2 if east_asian_width(character) in "WF" else 1 for character in whole)
    if line_end and columns > _LINE_COLUMNS:
        first, second = halve(whole)
        is_between_words = first[-1].isspace() or not space_between(first, second)
        if is_between_words and first.strip() and second.strip():
            cut = len(first)
            for index, text in enumerate(texts):
                if 0 < cut <= len(text):
                    texts[index] = text[:cut].rstrip() + line_end + text[cut:].lstrip()
                cut -= len(text)
    return [escape(text) for text in texts]


def _disarm(text: str) -> str:
    """Replace the characters that a player would read as a tag or as times. SubRip has no escapes."""
    text = re.sub("--+>", "→", text).replace("{\\", "｛\\")
    return re.sub("<(?=/?[a-zA-Z])", "＜", text)
