"""Translates SubRip subtitles. The WebVTT format shares the reading of a cue.

pysubs2 reads subtitles for training, but cannot write a file back: it renumbers cues and drops their settings.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import east_asian_width

from ...tokenization.boundaries import HAN, halve, space_between
from .job import Job
from .passages import (
    LINE_END,
    BrokenDocument,
    LineNumbers,
    Passage,
    Span,
    Syntax,
    find_passage,
    limit_pieces,
    replace_spans,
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
MARKS = "[<{♪♫]"  # what can divide a cue
# Automatic captions and karaoke give each word a time, and often a colour.
_WORD_TIME = r"<\d[\d:.]+>|\{\\[kK][fo]?\d+\}"
_WORD_TAGS = re.compile(rf"(?:{_WORD_TIME}|</?(?:c|font)\b[^<>\r\n]*>)++")
_WORD = re.compile(rf"[{HAN}\u3040-\u30ff]|[^\s{HAN}\u3040-\u30ff]+")
_STYLE_OF_EACH_LINE = re.compile(r"</([ibu])>([ \t]*[\r\n]+)<\1>")
_SPEAKER = rf"(?:{_TAG})*[ \t]*(?:[-–—](?!\d)|>>|&gt;&gt;)|<v[ .][^<>]*>"
# A passage ends before another speaker and at an empty line. A position such as {\an8} stays at the start.
_SEPARATOR = re.compile(rf"{_LINE_START}(?:{_SPEAKER}|[ \t]*[\r\n]|\{{\\[^{{}}]*\}})")


@dataclass
class Cue(Syntax):
    """Reads and writes one speaker's words in a cue."""

    line_end: str  # empty if the source has one line
    has_word_times: bool

    def read(self, source: str) -> str:
        source = _STYLE_OF_EACH_LINE.sub(r"\2", source)
        return unwrap(_WORD_TAGS.sub("", source) if self.has_word_times else source)

    def escape(self, text: str) -> str:
        """Replace the characters that a player would read as a tag or as times. SubRip has no escapes."""
        text = re.sub("(?<!-)--+>", "→", text).replace("{\\", "｛\\")
        return re.sub("<(?=/?[a-zA-Z])", "＜", text)

    def write(self, passage: Passage, texts: list[str]) -> list[str]:
        written = super().write(passage, _in_two_lines(texts, self.line_end) if self.line_end else texts)
        return list(map(_with_word_tags, passage.sources, written)) if self.has_word_times else written

    def structure(self, source: str) -> object:
        return re.findall(f"{_TAG}|{TIMING}", _STYLE_OF_EACH_LINE.sub(r"\2", source))


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    limit_pieces(file.text, MARKS, "lines and tags")
    headers = spans_of(_NUMBER_AND_TIMING, file.text)
    if file.text.strip() and not headers:
        raise BrokenDocument("these are not subtitles: no line has times such as 00:00:01,000 --> 00:00:02,000.")
    cues = [(start, end) for (_, start), (end, _) in pairwise([*headers, (len(file.text), 0)])]
    return file.encode(job.rewrite_one(file.text, find_cue_passages(file.text, cues, Cue)))


def find_cue_passages(text: str, cues: list[Span], syntax: type[Cue]) -> Iterator[Passage]:
    lines = LineNumbers(text)
    for cue in cues:
        for start, end in spans_between(spans_of(_SEPARATOR, text, cue), *cue):
            words = text[start:end].strip()
            start = text.index(words, start)
            line_end = LINE_END.search(words)
            # Two lines in italics are one sentence in italics.
            joined = _STYLE_OF_EACH_LINE.sub(lambda tags: " " * len(tags[0]), words)
            if has_word_times := bool(re.search(_WORD_TIME, words)):
                joined = _WORD_TAGS.sub(lambda tags: " " * len(tags[0]), joined)
            markups = [(start + left, start + right) for left, right in spans_of(_MARKUP, joined)]
            own = syntax(line_end[0] if line_end else "", has_word_times)
            yield from find_passage(text, (start, end), lines.location(start), markups, own)


def _in_two_lines(texts: list[str], line_end: str) -> list[str]:
    """Break a translation that is too wide for one line."""
    whole = "".join(texts)
    if sum(2 if east_asian_width(character) in "WF" else 1 for character in whole) <= _LINE_COLUMNS:
        return texts
    first, second = halve(whole)
    is_between_words = first[-1].isspace() or not space_between(first, second)
    texts = list(texts)
    if is_between_words and first.strip() and second.strip():
        cut = len(first)
        for index, text in enumerate(texts):
            if 0 < cut <= len(text):
                texts[index] = text[:cut].rstrip() + line_end + text[cut:].lstrip()
            cut -= len(text)
    return texts


def _with_word_tags(source: str, translation: str) -> str:
    """Spread the times of the source's words over the translation, each after the same share of the words."""
    plain = _WORD_TAGS.sub("", source)
    starts = [word.start() for word in _WORD.finditer(plain)]
    words = spans_of(_WORD, translation)
    changes = []
    removed = position = 0
    for tags in _WORD_TAGS.finditer(source):
        place = tags.start() - removed
        removed += len(tags[0])
        before = round(bisect_left(starts, place) * len(words) / max(1, len(starts)))  # words before the tags
        if before < len(words) and plain[place : place + 1].strip():
            position = words[before][0]
        elif before:
            position = max(position, words[before - 1][1])
        changes.append(((position, position), tags[0]))
    return replace_spans(translation, changes)
