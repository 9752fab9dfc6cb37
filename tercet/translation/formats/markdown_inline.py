"""Separates the text of a Markdown paragraph from its markup."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline

from . import html
from .markdown_blocks import ATTRIBUTES, HIDDEN_LINE, make_parser
from .markdown_writing import BARE_URL, TEXT_TOKENS, Block, Paragraph
from .passages import Passage, Span, find_passage, spans_of, split_span
from .templates import FILLER

_EXTENSIONS = re.compile(
    rf"""
      {BARE_URL} | {FILLER}++(?:/[\w./\#-]*[\w/])?           # a template's tag, and the rest of its path
    | (?<!\w):[a-z][a-z0-9_+-]*:(?!\w) | \[\[[^\[\]\n]+\]\]  # an emoji, a wiki's link
    | \[\^[^\s\[\]]++\]                                     # a footnote
    | {ATTRIBUTES} | \{{[\w:-]++\}}(?=`)                     # attributes, MyST's role
    | (?<![\w+])\+\+\w[\w+-]*\+\+(?!\w) | \[-?@[^\[\]]++\]   # keys, a citation
    | \\\((?![A-Za-z]{{2,}}[ ,\\])(?:(?!\\[()]).)*+\\\) | \\\[\s(?:(?!\\[\[\]]).)*+\\\]  # formulas
    | (?<!\\)\[[^\[\]]++\]\[\]                               # a link whose text names its target
    """,
    re.VERBOSE | re.DOTALL,
)
# Links and tags that only other parsers accept: a space in a path, a target in another file, or JSX.
_LOOSE_TAG = re.compile(
    r"(?<!\\)(?:!?\[(?=[^\[\]]*+\][(\[])|\]\([^()\n`]*+\)|\]\[[^\[\]`]++\]|</?[A-Za-z][^<>`]*+>)"
    r"|(?<!\S)(?:==|\^\^)(?=\w)|(?<=\w)(?:==|\^\^)(?![\w=^])"  # marked and inserted text
)
# These mean something only at their own place in a line, so they stay outside the passages.
_FIXED = re.compile(
    rf"""
      \A\[[ xX]\]\s | \A\[!\w+\][+-]?\s* | \A\[TOC\]  # a task's box, an alert's type, a table of contents
    | (?:\A|\n){HIDDEN_LINE} | (?:\A|\n):[ ]+         # a directive, a definition
    | {ATTRIBUTES}\Z                                  # such as a heading's id
    """,
    re.VERBOSE,
)
_ROW = re.compile(r"^[ \t]*\|.*\n?", re.MULTILINE)  # of a table without a header, or one that a template fills
_CELL_EDGE = re.compile(r"(?<!\\)\||\n")
_TAG_NAME = re.compile(r"<(/?)([\w-]*)")


def _recording_positions(name: str, rule: Callable[[StateInline, bool], bool]) -> Callable[[StateInline, bool], bool]:
    """Make an inline rule note the span of what it reads on its tokens. markdown-it itself keeps no positions."""

    def recording(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if not matched or len(state.tokens) == count:
            return matched
        end = state.pos
        if width := {"emphasis": 1, "strikethrough": 2}.get(name):  # one token for each delimiter
            for token, right in zip(reversed(state.tokens), range(end, start + width - 1, -width), strict=False):
                token.meta["span"] = right - width, right
        else:
            state.tokens[-1].meta["span"] = start, end
        if name in ("link", "image"):
            bracket = state.src.index("[", start)
            state.tokens[-1].meta["label"] = bracket + 1, parseLinkLabel(state, bracket)
        return True

    return recording


def _make_parser() -> MarkdownIt:
    parser = make_parser(max_nesting=20)
    rules = parser.inline.ruler
    for name, rule in list(zip(rules.get_active_rules(), rules.getRules(""), strict=True)):
        rules.at(name, _recording_positions(name, rule))
    return parser


_PARSER = _make_parser()


@dataclass
class _Marks:
    """Holds the positions of everything in a paragraph that is not text."""

    markups: list[Span]
    separators: list[Span]  # each one ends a passage
    openers: set[int] = field(default_factory=set)  # of emphasis
    closers: set[int] = field(default_factory=set)
    image_labels: list[Span] = field(default_factory=list)
    html_elements: list[Span] = field(default_factory=list)


def find_passages(content: str, block: Block, locate: Callable[[int], str]) -> Iterator[Passage]:
    marks = _find_marks(content, block.references)
    for span, markups in split_span(marks.separators, (0, len(content)), marks.markups):
        for passage in find_passage(content, span, locate(span[0]), markups, Paragraph(block)):
            yield replace(passage, syntax=Paragraph.of(passage, block, marks.openers, marks.closers))

    in_label = partial(find_passages, block=Block(block.references))
    finders: list[tuple[list[Span], Callable[..., Iterator[Passage]]]]
    finders = [(marks.image_labels, in_label), (marks.html_elements, html.find_passages)]
    for spans, find in finders:
        for start, end in spans:
            inner = find(content[start:end], locate=lambda position, start=start: locate(start + position))
            yield from (passage.moved(start.__add__) for passage in inner)


def _find_marks(content: str, references: dict[str, Any]) -> _Marks:
    marks = _Marks(spans_of(_EXTENSIONS, content), spans_of(_FIXED, content))
    kept_whole = [*marks.markups, *marks.separators]
    marks.markups += spans_of(_LOOSE_TAG, content)
    marks.separators += [edge for row in spans_of(_ROW, content) for edge in spans_of(_CELL_EDGE, content, row)]
    tokens = [
        token for token in _PARSER.inline.parse(content, _PARSER, references, []) if token.type not in TEXT_TOKENS
    ]
    element_ends = _element_ends(content, [token.meta["span"] for token in tokens if token.type == "html_inline"])
    for token in tokens:
        if "span" not in token.meta:
            continue  # the last token of a link has the span of the whole link
        start, end = token.meta["span"]
        label = token.meta.get("label")
        if token.type == "hardbreak":
            marks.separators.append((start, end))
        elif token.type in ("link_close", "image") and isinstance(label, tuple):
            if content[label[1] : end] in ("]", "][]"):  # the label is also the name of the target
                marks.markups.append((start, end))
                kept_whole.append((start, end))
            elif token.type == "image":
                marks.markups.append((start, end))
                marks.image_labels.append(label)
            else:
                marks.markups += [(start, label[0]), (label[1], end)]
        elif token.type == "html_inline":
            if html.holds_no_prose(token.content):
                end = element_ends.get(start, end)
                kept_whole.append((start, end))
            marks.markups.append((start, end))
            marks.html_elements.append((start, end))
        elif token.tag in ("em", "strong", "s"):
            if token.nesting > 0:
                start = end - len(token.markup)
                marks.openers.update(range(start, end))
            else:
                end = start + len(token.markup)
                marks.closers.update(range(start, end))
            marks.markups.append((start, end))
        else:
            marks.markups.append((start, end))

    marks.image_labels = list(_outside(marks.image_labels, kept_whole))
    marks.html_elements = list(_outside(marks.html_elements, kept_whole))
    return marks


def _outside(spans: list[Span], others: list[Span]) -> Iterator[Span]:
    """Yield the spans that do not begin inside another span of `others`."""
    waiting = sorted(others, reverse=True)
    covered_until = 0
    for span in sorted(spans):
        while waiting and waiting[-1][0] < span[0]:
            covered_until = max(covered_until, waiting.pop()[1])
        if span[0] >= covered_until:
            yield span


def _element_ends(content: str, tags: list[Span]) -> dict[int, int]:
    """Return the end of each HTML element that ends in this paragraph, by the element's start."""
    ends = {}
    open_tags: dict[str, list[int]] = defaultdict(list)
    for start, end in tags:
        tag = _TAG_NAME.match(content, start)
        assert tag
        starts = open_tags[tag[2].lower()]
        if not tag[1]:
            starts.append(start)
        elif starts:
            ends[starts.pop()] = end
    return ends
