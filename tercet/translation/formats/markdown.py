"""Translates Markdown: CommonMark, with GitHub's tables, footnotes and formulas, and MkDocs' admonitions.

markdown-it finds the blocks. This file finds each block's content in the source, which markdown-it gives only by line.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from urllib.parse import unquote

from markdown_it.token import Token

from . import html, markdown_inline
from .passages import Job, LineNumbers, Passage, Write, replace_spans
from .text_files import read_text_file

# YAML or TOML. A `---` before an empty line is a rule, unless a key follows.
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*(\r\n?|\n)(?=\S|\s*[\w-]+ *[:=]).*?(?<=[\r\n])(\1|\.\.\.)[ \t]*(?![^\r\n])", re.DOTALL
)
_NOT_IN_ANCHOR = re.compile(r"\]\([^()]*\)|<[^<>]*>|&\w+;|[^\w -]")  # link targets, tags and punctuation
_LINK_TO_ANCHOR = re.compile(r"""(?:\]\(|\]:[ \t]*|href=["'])#([\w%-]+)""")


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    return file.encode(_with_linked_anchors(file.text, job.rewrite_one(file.text, _find_passages(file.text))))


def _with_linked_anchors(source: str, translated: str) -> str:
    """Give each translated heading its earlier anchor, if the document links to that anchor."""
    linked = {unquote(anchor) for anchor in _LINK_TO_ANCHOR.findall(source)}
    if not linked:
        return translated
    bounds = [*LineNumbers(translated).starts, len(translated)]
    anchors = []
    for (anchor, _, _), (new_anchor, content, line) in zip(_headings(source), _headings(translated), strict=False):
        if anchor in linked and anchor != new_anchor and not re.search(rf"""(id|name)=["']{anchor}["']""", source):
            start = _align(content, translated, bounds, line)(0)
            anchors.append(((start, start), f'<a id="{anchor}"></a>'))
    return replace_spans(translated, anchors)


def _headings(text: str) -> Iterator[tuple[str, str, int]]:
    """Yield each heading's anchor as GitHub makes it, its content and its line."""
    seen: Counter[str] = Counter()
    for opener, token in pairwise(markdown_inline.PARSER.parse(_without_front_matter(text))):
        if opener.type == "heading_open" and token.map:
            anchor = _NOT_IN_ANCHOR.sub("", token.content).strip().lower().replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor, token.content, token.map[0]
            seen[anchor] += 1


def _without_front_matter(text: str) -> str:
    front_matter = _FRONT_MATTER.match(text)
    return re.sub(r"[^\r\n]", " ", front_matter[0]) + text[front_matter.end() :] if front_matter else text


def _find_passages(text: str) -> Iterator[Passage]:
    lines = LineNumbers(text)
    bounds = [*lines.starts, len(text)]
    body = _without_front_matter(text)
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
