"""Separates the text of a Markdown paragraph from its markup, and escapes the translation so that it stays text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from . import html
from .passages import TEMPLATE_TAG, Passage, Span, find_passage, spans_of, split_span, unwrap

_TEXT_TOKENS = ("text", "text_special", "softbreak")
_BARE_URL = r"(?:https?://|www\.)[!#-;=?-Z\\^_a-~]*[\w/=#&-](?<=[!-~])"
_EXTENSIONS = re.compile(rf"{TEMPLATE_TAG}|{_BARE_URL}|(?<!\w):[a-z][a-z0-9_+-]*:(?!\w)|\[\[[^\[\]\n]+\]\]")
# These mean something only at their own place in a line, so they stay outside the passages.
_FIXED = re.compile(
    r"""
      \A\[[ xX]\]\s | \A\[!\w+\][+-]?\s* | \A\[TOC\]  # a task's box, an alert's type, a table of contents
    | (?:\A|\n)[ ]*:::.*\n? | (?:\A|\n):[ ]+          # a container's fence, a definition
    | \{[#:.][^{}\n]*\}\Z                             # attributes, such as a heading's id
    """,
    re.VERBOSE,
)
_SPECIAL = re.compile(r"[\\`*\[\]<|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|\$(?![\d\s])|(?<![^ ])#(?=#*$)")
_BLOCK_MARKER = re.compile(r"\A(\d+(?=[.)](?:\s|$))|(?=[#>]|[-+=:]+(?:\s|$)|!!!|\?\?\?))")
_EMPTY = "\u200b"  # a zero-width space, because Markdown cannot emphasize nothing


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
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"]).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_blank_lines=False, double_inline=True)
    parser.core.ruler.disable("inline")  # `parse` gives the blocks only
    rules = parser.inline.ruler
    for name, rule in list(zip(rules.get_active_rules(), rules.getRules(""), strict=True)):
        rules.at(name, _recording_positions(name, rule))
    return parser


PARSER = _make_parser()


@dataclass
class _Syntax:
    """Holds the positions of everything in a paragraph that is not text."""

    markups: list[Span]
    separators: list[Span]  # each one ends a passage
    openers: set[int] = field(default_factory=set)  # of emphasis
    closers: set[int] = field(default_factory=set)
    image_labels: list[Span] = field(default_factory=list)
    html_elements: list[Span] = field(default_factory=list)


def find_passages(
    content: str, references: dict[str, Any], locate: Callable[[int], str], starts_line: bool
) -> Iterator[Passage]:
    syntax = _find_syntax(content, references)
    for span, markups in split_span(syntax.separators, (0, len(content)), syntax.markups):
        for passage in find_passage(content, span, locate(span[0]), markups, _read, list):
            yield replace(passage, write=partial(_write, passage, content, syntax, references, starts_line))

    in_label = partial(find_passages, references=references, starts_line=False)
    finders: list[tuple[list[Span], Callable[..., Iterator[Passage]]]]
    finders = [(syntax.image_labels, in_label), (syntax.html_elements, html.find_passages)]
    for spans, find in finders:
        for start, end in spans:
            inner = find(content[start:end], locate=lambda position, start=start: locate(start + position))
            yield from (passage.moved(start.__add__) for passage in inner)


def _tokens(content: str, references: dict[str, Any]) -> list[Token]:
    tokens = PARSER.inline.parse(content, PARSER, references, [])
    return [token for token in tokens if token.type not in _TEXT_TOKENS]


def _find_syntax(content: str, references: dict[str, Any]) -> _Syntax:
    syntax = _Syntax(spans_of(_EXTENSIONS, content), spans_of(_FIXED, content))
    kept_whole = [*syntax.markups, *syntax.separators]
    for token in _tokens(content, references):
        if "span" not in token.meta:
            continue  # the last token of a link has the span of the whole link
        start, end = token.meta["span"]
        label = token.meta.get("label")
        if token.type == "hardbreak":
            syntax.separators.append((start, end))
        elif token.type in ("link_close", "image") and isinstance(label, tuple):
            if content[label[1] : end] in ("]", "][]"):  # the label is also the name of the target
                syntax.markups.append((start, end))
                kept_whole.append((start, end))
            elif token.type == "image":
                syntax.markups.append((start, end))
                syntax.image_labels.append(label)
            else:
                syntax.markups += [(start, label[0]), (label[1], end)]
        elif token.type == "html_inline":
            if html.holds_no_prose(token.content):
                end = _element_end(content, start) or end
                kept_whole.append((start, end))
            syntax.markups.append((start, end))
            syntax.html_elements.append((start, end))
        elif token.tag in ("em", "strong", "s"):
            if token.nesting > 0:
                start = end - len(token.markup)
                syntax.openers.update(range(start, end))
            else:
                end = start + len(token.markup)
                syntax.closers.update(range(start, end))
            syntax.markups.append((start, end))
        else:
            syntax.markups.append((start, end))

    def is_free(span: Span) -> bool:
        return not any(start <= span[0] < end and (start, end) != span for start, end in kept_whole)

    syntax.image_labels = list(filter(is_free, syntax.image_labels))
    syntax.html_elements = list(filter(is_free, syntax.html_elements))
    return syntax


def _element_end(content: str, start: int) -> int | None:
    """Return the end of the HTML element that begins at `start`, if it ends in this paragraph."""
    name = re.split(r"[\s/>]", content[start + 1 :], maxsplit=1)[0]
    depth = 0
    for tag in re.compile(rf"<(/?){re.escape(name)}\b[^<>]*>", re.IGNORECASE).finditer(content, start):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.end()
    return None


def _read(source: str) -> str:
    return unescapeAll(unwrap(source))


def _write(
    passage: Passage, content: str, syntax: _Syntax, references: dict[str, Any], starts_line: bool, texts: list[str]
) -> list[str] | None:
    """Escape the translated texts. Returns None if the result would still have other markup than the source."""
    texts = [_SPECIAL.sub(r"\\\g<0>", text) for text in texts]
    texts[1:-1] = [text or " " for text in texts[1:-1]]  # two code spans that touch would be read as one
    if starts_line:
        texts[0] = _BLOCK_MARKER.sub(r"\1\\", texts[0])
    _keep_emphasis(passage, syntax, texts)
    for index, markup in enumerate(passage.markups):
        if markup.startswith("[") and texts[index].endswith("!"):  # would make an image of a link
            texts[index] = texts[index][:-1] + r"\!"
        if markup.endswith("]") and texts[index + 1].startswith(("(", ":")):  # would give a reference another target
            texts[index + 1] = "\\" + texts[index + 1]
        if re.match(_BARE_URL, markup) and texts[index][-1:].isalnum():  # a URL becomes a link only as a word
            texts[index] += " "
        if re.search(f"{_BARE_URL}$", markup) and re.match(r"[.,:;!?)]*[^\s.,:;!?)]", texts[index + 1]):
            texts[index + 1] = " " + texts[index + 1]

    source = content[passage.spans[0][0] : passage.spans[-1][1]]
    written = passage.with_markup(texts)
    before, after = ([token.type for token in _tokens(text, references)] for text in (source, written))
    return texts if before == after else None


def _keep_emphasis(passage: Passage, syntax: _Syntax, texts: list[str]) -> None:
    """Move and add spaces, so that CommonMark's rules of flanking still make emphasis of each delimiter."""
    opens_before = [end in syntax.openers for _, end in passage.spans]
    closes_after = [start - 1 in syntax.closers for start, _ in passage.spans]
    for index, (start, end) in enumerate(passage.spans):
        follows_opener = index > 0 and start - 1 in syntax.openers
        precedes_closer = index < len(passage.markups) and end in syntax.closers
        if (follows_opener or precedes_closer) and not texts[index].strip():
            is_between_words = follows_opener and precedes_closer
            texts[index] = _EMPTY if is_between_words else ""
        if follows_opener and texts[index][:1].isspace():
            texts[index] = texts[index].lstrip()
            texts[index - 1] = texts[index - 1].rstrip() + " " if texts[index - 1] else ""
        if precedes_closer and texts[index][-1:].isspace():
            texts[index] = texts[index].rstrip()
            texts[index + 1] = " " + texts[index + 1].lstrip() if texts[index + 1] else ""

    # Inside a word, only `*` and `~` work, and only beside a letter or a digit.
    for index, markup in enumerate(passage.markups):
        first = (markup.lstrip(markup[0]) + texts[index + 1])[:1]
        last = (texts[index] + markup.rstrip(markup[-1]))[-1:]
        if opens_before[index] and texts[index][-1:].isalnum() and (markup[0] == "_" or not first.isalnum()):
            texts[index] += " "
        if closes_after[index + 1] and texts[index + 1][:1].isalnum() and (markup[-1] == "_" or not last.isalnum()):
            texts[index + 1] = " " + texts[index + 1]
