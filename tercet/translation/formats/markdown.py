"""Translates Markdown: CommonMark, with GitHub's tables, footnotes and formulas, and what site generators add.

markdown-it finds the blocks. This file finds each block's content in the source, which markdown-it gives only by line.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from urllib.parse import unquote

from markdown_it.token import Token

from . import html, markdown_inline
from .job import Job
from .markdown_blocks import parse_blocks, without_directives
from .passages import LineNumbers, Passage, limit_pieces, replace_spans
from .templates import FILLER
from .text_files import read_text_file

# YAML or TOML. A `---` before an empty line is a rule, unless a key follows.
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*(\r\n?|\n)(?=\S|\s*[\w-]+ *[:=]).*?(?<=[\r\n])(\1|\.\.\.)[ \t]*(?![^\r\n])", re.DOTALL
)
_NOT_IN_ANCHOR = re.compile(r"\]\([^()]*\)|<[^<>]*>|&\w+;|[^\w -]")  # link targets, tags and punctuation
_LINK_TO_ANCHOR = re.compile(r"""(?:\]\(|\]:[ \t]*|href=["'])#([\w%-]+)""")
_OWN_ANCHOR = re.compile(r"""(?:id|name)=["']([^"'<>]+)["']""")
_MARKS = rf"[*`\[\]{{|~$\\&]|==|\^\^|\+\+|\b_|_\b|:\w+:|www\.|://|{html.MARKS}"


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source)
    limit_pieces(file.text, _MARKS, "lines and marks")
    return file.encode(_with_linked_anchors(file.text, job.rewrite_one(file.text, _find_passages(file.text))))


def _with_linked_anchors(source: str, translated: str) -> str:
    """Give each translated heading its earlier anchor, if the document links to that anchor."""
    linked = {unquote(anchor) for anchor in _LINK_TO_ANCHOR.findall(source)} - set(_OWN_ANCHOR.findall(source))
    if not linked:
        return translated
    body = _body(translated)
    bounds = [*LineNumbers(body).starts, len(body)]
    anchors = []
    earlier = [anchor for anchor, _, _ in _headings(_body(source))]
    for anchor, (new_anchor, content, line) in zip(earlier, _headings(body), strict=False):
        if anchor in linked and anchor != new_anchor and content:
            start = _align(content, body, bounds, line)(0)
            anchors.append(((start, start), f'<a id="{anchor}"></a>'))
    return replace_spans(translated, anchors)


def _headings(body: str) -> Iterator[tuple[str, str, int]]:
    """Yield each heading's anchor as GitHub makes it, its content and its line."""
    seen: Counter[str] = Counter()
    for opener, token in pairwise(parse_blocks(body, {})):
        if opener.type == "heading_open" and token.map:
            anchor = _NOT_IN_ANCHOR.sub("", token.content).strip().lower().replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor, token.content, token.map[0]
            seen[anchor] += 1


def _body(text: str) -> str:
    """Return what the parser reads: the text with its front matter and directives hidden, at the same positions."""
    if front_matter := _FRONT_MATTER.match(text):
        text = re.sub(r"[^\r\n]", " ", front_matter[0]) + text[front_matter.end() :]
    return without_directives(text)


def _find_passages(text: str) -> Iterator[Passage]:
    lines = LineNumbers(text)
    body = _body(text)
    bounds = [*LineNumbers(body).starts, len(body)]
    references: dict[str, object] = {}
    cell_end = 0
    for opener, token in pairwise([Token("", "", 0), *parse_blocks(body, references)]):
        if token.type not in ("inline", "html_block") or not token.map or not token.content.strip():
            continue
        content = token.content
        line = token.map[0]
        if opener.type in ("th_open", "td_open"):
            content = content.replace("|", r"\|")  # the parser has removed this escape
            start = body.index(content, max(cell_end, bounds[line]))
            cell_end = start + len(content)
            to_source: Callable[[int], int] = start.__add__
        else:
            to_source = _align(content, body, bounds, line)

        def locate(position: int, to_source: Callable[[int], int] = to_source) -> str:
            return lines.location(to_source(position))

        if token.type == "html_block":
            passages = html.find_passages(content, locate)
        else:
            starts_line = not opener.markup.startswith("#") and opener.type != "titled_open"
            block = markdown_inline.Block(references, starts_line, starts_line and opener.type == "heading_open")
            passages = markdown_inline.find_passages(content, block, locate)
        yield from (_with_hidden_markup(passage.moved(to_source), text) for passage in passages)


def _with_hidden_markup(passage: Passage, text: str) -> Passage:
    """Put the markup that was hidden from the parser back into the passage."""
    if not any(FILLER in markup for markup in passage.markups):
        return passage
    return replace(passage, markups=[text[start:end] for (_, start), (end, _) in pairwise(passage.spans)])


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
