"""Translates Markdown: CommonMark, with GitHub's tables, footnotes and formulas, and MkDocs' admonitions.

markdown-it finds the blocks. This file finds each block's content in the source, which markdown-it gives only by line.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from markdown_it.token import Token

from ..segments import TranslateSegments
from . import html, markdown_inline
from .passages import LineNumbers, Passage, Write, rewrite

# YAML or TOML. A `---` before an empty line is a rule, unless a key follows.
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*(\r\n?|\n)(?=\S|\s*[\w-]+ *[:=]).*?(?<=[\r\n])(\1|\.\.\.)[ \t]*(?![^\r\n])", re.DOTALL
)


def translate_text(text: str, translate: TranslateSegments) -> str:
    return rewrite([(text, list(_find_passages(text)))], translate)[0]


def _find_passages(text: str) -> Iterator[Passage]:
    lines = LineNumbers(text)
    bounds = [*lines.starts, len(text)]
    front_matter = _FRONT_MATTER.match(text)
    body = re.sub(r"[^\r\n]", " ", front_matter[0]) + text[front_matter.end() :] if front_matter else text
    references: dict[str, object] = {}
    cell_end = 0
    for opener, token in pairwise([Token("", "", 0), *markdown_inline.PARSER.parse(body, references)]):
        if token.type not in ("inline", "html_block") or not token.map or not token.content.strip():
            continue
        content = token.content
        line = token.map[0]
        if opener.type in ("th_open", "td_open"):
            content = content.replace("|", r"\|")  # the parser has removed this escape
            start = text.index(content, max(cell_end, bounds[line]))
            cell_end = start + len(content)
            to_source: Callable[[int], int] = start.__add__
        elif opener.type == "admonition_title_open" and f'"{content}"' not in text[bounds[line] : bounds[line + 1]]:
            continue  # the title is the admonition's type
        else:
            to_source = _align(content, text, bounds, line)

        def locate(position: int, to_source: Callable[[int], int] = to_source) -> str:
            return lines.location(to_source(position))

        if token.type == "html_block":
            passages = html.find_passages(content, locate)
        else:
            is_after_hashes = opener.markup.startswith("#")
            passages = markdown_inline.find_passages(content, references, locate, starts_line=not is_after_hashes)
        if opener.type == "heading_open" and not opener.markup.startswith("#"):
            passages = (replace(passage, write=partial(_without_bars, passage.write)) for passage in passages)
        yield from (passage.moved(to_source) for passage in passages)


def _without_bars(write: Write, texts: list[str]) -> list[str] | None:
    """Write an underlined heading. With a `|`, even an escaped one, some parsers would take it for a table."""
    written = write(texts)
    return written and [text.replace(r"\|", "&#124;") for text in written]


def _align(content: str, text: str, bounds: list[int], line: int) -> Callable[[int], int]:
    """Map positions in a block's content to the source, whose lines also have indentation, `>` and list markers."""
    starts, shifts = [], []
    position = 0
    for content_line in content.split("\n"):
        words = content_line.strip()
        # The parser drops a first line that holds only white space such as U+3000.
        while (found := text.rfind(words, bounds[line], bounds[line + 1])) < 0:
            line += 1
        if words:
            starts.append(position)
            shifts.append(found - position - content_line.index(words))
        position += len(content_line) + 1
        line += 1
    return lambda position: position + shifts[max(0, bisect_right(starts, position) - 1)]
