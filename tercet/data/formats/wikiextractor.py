"""Reads WikiExtractor's output: each article stands between a line `<doc id=… url=… title=…>` and a line `</doc>`."""

import html
import re
from collections.abc import Iterator

from ...errors import TercetError
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout, LocatedObject

_START = re.compile(r'<doc id="[^"]*" (?:revid="[^"]*" )?url="[^"]*" title="(.*)">\s*')


def _read_articles(source: Source) -> Iterator[LocatedObject]:
    """Yield the title and the text of each article. The text lacks its first line, which repeats the title."""
    where, title = "", ""
    lines: list[str] = []
    for number, line in read_lines(source):
        if start := _START.fullmatch(line):
            if lines:
                raise TercetError(f"{where}: this article has no </doc>.")
            where, title = f"{source}, line {number}", html.unescape(start[1])
        elif line.strip() == "</doc>":
            repeats_title = bool(lines) and html.unescape(lines[0].strip()) == title
            yield where, {"title": title, "text": "\n".join(lines[1:] if repeats_title else lines)}
            lines = []
        elif line.strip():
            lines.append(line)
    if lines:
        source.raise_or_skip(TercetError(f"{where}: this article has no </doc>."), "articles that are cut off")


def _recognizes(head: str) -> bool:
    return bool(_START.fullmatch(re.split("[\r\n]", head.lstrip())[0]))


WIKIEXTRACTOR = Format("WikiExtractor", (), Layout.OBJECTS, _read_articles, recognizes=_recognizes)
