"""Reads subtitles: SubRip, WebVTT and SubStation Alpha."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from ...errors import TercetError
from ...tokenization.boundaries import space_between
from ..sources.lines import read_lines
from ..sources.source import Source, file_extension
from .base import Format, Layout, LocatedObject

_MAX_CHARACTERS = 50 * 2**20


class Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    text: str  # on one line, and without styles


def read_cues(source: Source) -> list[Cue]:
    """Return the cues that show a text, in the order of the file."""
    import pysubs2

    lines = []
    size = 0
    for _, line in read_lines(source, keep_ends=True):
        lines.append(line)
        if (size := size + len(line)) > _MAX_CHARACTERS:
            raise TercetError(f"{source} is larger than the limit of 50 MB for subtitles. Split it.")
    extension = file_extension(source.name)
    named = extension.removeprefix(".") if extension in SUBTITLES.extensions else None
    try:
        events = pysubs2.SSAFile.from_string("".join(lines), format_=named)
    except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
        raise TercetError(f"Cannot read {source} as subtitles: {str(error)[:200]}.") from error
    return [Cue(event.start, event.end, _on_one_line(event.plaintext)) for event in events if event.is_text]


def _on_one_line(text: str) -> str:
    return reduce(lambda joined, line: joined + space_between(joined, line) + line, map(str.strip, text.split("\n")))


def _read_subtitles(source: Source) -> Iterator[LocatedObject]:
    for number, cue in enumerate(read_cues(source), start=1):
        yield f"{source}, cue {number}", {"start_ms": cue.start, "end_ms": cue.end, "text": cue.text}


def _recognizes(head: str) -> bool:
    return bool(re.match(r"\s*(WEBVTT\s|\d+\s+\d\d:\d\d:\d\d,\d+ --> )", head))


SUBTITLES = Format(
    "subtitles", (".srt", ".vtt", ".ass", ".ssa"), Layout.OBJECTS, _read_subtitles, recognizes=_recognizes
)
