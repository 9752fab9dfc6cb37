"""Translates HTML: the text of each block with its inline tags, and the attributes that people read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape, unescape
from html.parser import HTMLParser
from itertools import pairwise

from .passages import (
    TEMPLATE_TAG,
    BrokenDocument,
    Job,
    LineNumbers,
    Passage,
    Span,
    escaping,
    find_passage,
    replace_spans,
    spans_of,
    unwrap,
)
from .text_files import TextFile, read_text_file

_CHARSET = re.compile(r"""<meta\s[^<>]*?charset\s*=\s*["']?(?P<name>[\w-]+)""", re.IGNORECASE)
_ROOT_TAG = re.compile(r"<html\s[^<>]*>", re.IGNORECASE)
_LANGUAGE = re.compile(r"""(\s(?:xml:)?lang\s*=\s*["']?)[a-z][\w-]*""", re.IGNORECASE)
_PAGE_OPENINGS = [re.compile(rf"<{name}(?:\s[^<>]*)?>", re.IGNORECASE) for name in ("head", "html", "!doctype")]


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE = _names(
    "a abbr acronym b bdi bdo big cite code data del dfn em font i img input ins kbd mark math nobr q s samp small "
    "span strike strong sub sup svg time tt u var wbr"
)
_CODE = _names("code kbd math pre samp script style svg textarea tt var")
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
# An element whose end tag is optional also ends where one of these begins.
_ENDED_BY = {
    "p": _names(
        "address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 h3 h4 h5 h6 header "
        "hr li main nav ol p pre section table td th tr ul"
    ),
    "li": _names("li"),
    "option": _names("option optgroup"),
    "tr": _names("tr tbody tfoot"),
    **dict.fromkeys(("dd", "dt"), _names("dd dt")),
    **dict.fromkeys(("td", "th"), _names("td th tr tbody tfoot")),
}
_SEARCH_DEPTH = 200  # how far back an end tag finds its element; old pages leave thousands of elements open
_TEXT_ATTRIBUTES = _names("alt aria-label label placeholder title")
_TEXT_METADATA = _names("description keywords og:description og:title twitter:description twitter:title")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])(?P<name>[^\s"'<>/=]+)\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]+)""")
_TEMPLATE_TAG = re.compile(rf"{TEMPLATE_TAG}|<\?(?:(?!<\?).)*?\?>|<%(?:(?!<%).)*?%>", re.DOTALL)


@dataclass(frozen=True)
class _Token:
    kind: str  # "start", "empty" (as in <br/>), "end", "text" or "other"
    position: int
    name: str
    attributes: dict[str, str]


@dataclass(frozen=True)
class _Element:
    name: str = ""
    is_translatable: bool = True  # HTML's `translate` attribute, which is inherited
    is_code: bool = False
    is_link: bool = False

    @property
    def has_prose(self) -> bool:
        return self.is_translatable and not self.is_code

    def child(self, token: _Token) -> "_Element":
        mode = token.attributes.get("translate", "inherit").lower()
        if "notranslate" in token.attributes.get("class", "").split():
            mode = "no"
        is_translatable = {"yes": True, "": True, "no": False}.get(mode, self.is_translatable)
        is_code = self.is_code or token.name in _CODE
        return _Element(token.name, is_translatable, is_code, self.is_link or token.name == "a")


class _Tokenizer(HTMLParser):
    """Lists the tokens with their positions. Each token ends where the next one begins."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.tokens: list[_Token] = []
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        try:
            self.feed(text)
            self.close()
        except AssertionError as error:  # how the parser reports a broken declaration
            raise BrokenDocument(f"line {self.getpos()[0]}: this is not HTML: {error}.") from error
        self.tokens.append(_Token("other", len(text), "", {}))

    def _add(self, kind: str, name: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        line, column = self.getpos()
        values = {key: value or "" for key, value in attributes or []}
        self.tokens.append(_Token(kind, self._line_starts[line - 1] + column, name, values))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    def handle_decl(self, decl: str) -> None:
        self._add("empty", "!doctype")

    def handle_pi(self, data: str) -> None:
        self._add("empty", "?")

    unknown_decl = handle_comment


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source, _CHARSET)
    text = job.rewrite_one(file.text, find_passages(file.text, LineNumbers(file.text).location))
    root = _ROOT_TAG.search(text)
    if root and _LANGUAGE.search(root[0]) and (language := job.language()):
        text = replace_spans(text, [(root.span(), _LANGUAGE.sub(rf"\g<1>{language}", root[0]))])
    return file.encode(_with_charset(text, file))


def _with_charset(text: str, source: TextFile) -> str:
    """Declare UTF-8 in a page that only its translation makes UTF-8. A browser would show other characters."""
    was_ascii = source.encoding == "utf-8" and source.text.isascii() and not source.byte_order_mark
    becomes_utf8 = (was_ascii and not text.isascii()) or not source.can_hold(text)
    opening = next(filter(None, (pattern.search(text) for pattern in _PAGE_OPENINGS)), None)
    if becomes_utf8 and opening and not _CHARSET.search(text):
        return f'{text[: opening.end()]}<meta charset="utf-8"/>{text[opening.end() :]}'
    return text


def holds_no_prose(start_tag: str) -> bool:
    """Return whether the tag opens code, or an element that is marked as not to be translated."""
    token = _Tokenizer(start_tag).tokens[0]
    return token.kind == "start" and not _Element().child(token).has_prose


def find_passages(text: str, locate: Callable[[int], str]) -> Iterator[Passage]:
    # A template's tag may hold < and >. The parser gets underscores in its place.
    without_templates = _TEMPLATE_TAG.sub(lambda tag: "_" * len(tag[0]), text)
    open_elements = [_Element()]
    start = 0
    markups: list[Span] = []
    has_link_text = has_other_text = False

    def passage_until(end: int) -> list[Passage]:
        first_character = end - len(text[start:end].lstrip())
        kept = markups + spans_of(_TEMPLATE_TAG, text, (start, end))
        return find_passage(text, (start, end), locate(first_character), kept, _read, escaping(_escape_text))

    for token, following in pairwise(_Tokenizer(without_templates).tokens):
        span = token.position, following.position
        before = open_elements[-1]
        element = _advance(open_elements, token)
        if token.kind in ("start", "empty") and element.is_translatable:
            yield from _attribute_passages(text, without_templates, span, token, locate(token.position))

        is_block = token.name and token.name not in _INLINE and (before.has_prose or open_elements[-1].has_prose)
        is_next_menu_link = token.kind == "start" and token.name == "a" and has_link_text and not has_other_text
        if is_block or is_next_menu_link:
            yield from passage_until(token.position)
            start = following.position if is_block else token.position
            markups = []
            has_link_text = has_other_text = False
        if token.kind != "text" or not element.has_prose:
            markups.append(span)
        elif any(map(str.isalpha, unescape(text[slice(*span)]))):
            has_link_text |= element.is_link
            has_other_text |= not element.is_link
    yield from passage_until(len(text))


def _advance(open_elements: list[_Element], token: _Token) -> _Element:
    """Open and close elements as the token demands. Returns the element that the token opens or stands in."""
    if token.kind in ("start", "empty"):
        while token.name in _ENDED_BY.get(open_elements[-1].name, ()):
            open_elements.pop()
        element = open_elements[-1].child(token)
        if token.kind == "start":
            open_elements.append(element)
        return element
    if token.kind == "end":
        for depth in reversed(range(len(open_elements))[-_SEARCH_DEPTH:]):
            if open_elements[depth].name == token.name:
                del open_elements[depth:]
                break
    return open_elements[-1]


def _attribute_passages(
    text: str, without_templates: str, tag: Span, token: _Token, location: str
) -> Iterator[Passage]:
    names = set(_TEXT_ATTRIBUTES)
    attribute = token.attributes.get
    if token.name == "meta" and (attribute("name") or attribute("property", "")).lower() in _TEXT_METADATA:
        names.add("content")
    if token.name == "input" and attribute("type", "").lower() in ("button", "reset", "submit"):
        names.add("value")
    for match in _ATTRIBUTE.finditer(without_templates, *tag):
        if match["name"].lower() not in names:
            continue
        start, end = match.span("value")
        if match["value"][0] in "\"'":
            templates = spans_of(_TEMPLATE_TAG, text, (start, end))
            yield from find_passage(text, (start + 1, end - 1), location, templates, _read, escaping(escape))
        elif not _TEMPLATE_TAG.search(text, start, end):
            yield from find_passage(text, (start, end), location, [], _read, escaping(lambda new: f'"{escape(new)}"'))


def _read(source: str) -> str:
    return unescape(re.sub("[ \t]+", " ", unwrap(source)))


def _escape_text(text: str) -> str:
    return escape(text, quote=False).replace("\xa0", "&nbsp;")
