"""Translates HTML: the text of each block with its inline tags, and the attributes that people read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape, unescape
from typing import NamedTuple

from .job import Job
from .passages import LineNumbers, Passage, Span, Syntax, find_passage, limit_pieces, replace_spans, spans_of, unwrap
from .templates import FILLED, FILLER, without_templates
from .text_files import TextFile, read_text_file

MARKS = r"<|\{[{%#]|\b(?i:alt|label|placeholder|title)\s*="  # what can begin a passage or a markup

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
_CODE = _names("code kbd math pre samp script style svg textarea tt var xmp")
_RAW_TEXT = _names("script style textarea xmp")  # these hold no tags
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
_KNOWN_ATTRIBUTES = _TEXT_ATTRIBUTES | _names("class name property translate type")
_TEXT_METADATA = _names("description keywords og:description og:title twitter:description twitter:title")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])(?P<name>[^\s"'<>/=]+)(?:\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]+))?""")
# A tag without its > matches too, so that the search goes on after it. Python's own parser starts again at each <.
_TAG = re.compile(
    r"""<(?:
      (?P<slash>/?)(?P<name>[a-zA-Z][^\s/<>]*+) (?:[^<>=]++ | =\s*+(?:"[^"]*+"|'[^']*+')?)*+ (?P<closed>>)?
    | !--(?:-?>|.*?(?:--!?>|\Z)) | !\[CDATA\[.*?(?:\]\]>|\Z) | [!?/][^<>]*+>
    )""",
    re.VERBOSE | re.DOTALL,
)


class _Token(NamedTuple):
    kind: str  # "start", "empty" (as in <br/>), "end", "text" or "other"
    span: Span
    name: str = ""
    attributes: dict[str, str] = {}


class _Text(Syntax):
    def read(self, source: str) -> str:
        return unescape(re.sub("[ \t]+", " ", unwrap(source)))

    def escape(self, text: str) -> str:
        return escape(text, quote=False).replace("\xa0", "&nbsp;")

    def spelling(self, source: str) -> str:
        """Tell `&lt;` from a `<` that begins an unclosed tag."""
        return self.read(re.sub(r"<(?=[/a-zA-Z]|\Z)", "\0", source))

    def structure(self, source: str) -> object:
        tags = [token.name for token in _tokens(without_templates(source)) if token.kind != "text"]
        return tags, super().structure(source)


@dataclass
class _Attribute(_Text):
    missing_quote: str = ""  # what a translation needs around it, if the source has no quotes

    def escape(self, text: str) -> str:
        return self.missing_quote + escape(text) + self.missing_quote

    def spelling(self, source: str) -> str:
        return self.read(source).strip(self.missing_quote)

    def structure(self, source: str) -> object:
        return Syntax.structure(self, source)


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


def _tokens(text: str) -> Iterator[_Token]:
    """Yield the tags of a text without templates, and the texts between the tags."""
    position = text_start = 0
    while tag := _TAG.search(text, position):
        position = tag.end()
        if tag["name"] and not tag["closed"]:
            continue
        if text_start < tag.start():
            yield _Token("text", (text_start, tag.start()))
        text_start = position
        if not (name := (tag["name"] or "").lower()):
            yield _Token("other", tag.span(), "!doctype" if tag[0][:9].lower() == "<!doctype" else "")
        elif tag["slash"]:
            yield _Token("end", tag.span(), name)
        else:
            found = _ATTRIBUTE.finditer(text, tag.end("name"), position)
            pairs = ((one["name"].lower(), one["value"] or "") for one in found)
            attributes = {key: value.strip("\"'") for key, value in pairs if key in _KNOWN_ATTRIBUTES}
            is_empty = name in _VOID or tag[0].endswith(('"/>', "'/>", " />", f"{tag['name']}/>"))
            yield _Token("empty" if is_empty else "start", tag.span(), name, attributes)
            if name in _RAW_TEXT and not is_empty:
                end_tag = re.compile(rf"</{name}[\s/>]", re.IGNORECASE).search(text, position)
                position = end_tag.start() if end_tag else len(text)
    if text_start < len(text):
        yield _Token("text", (text_start, len(text)))


def translate_file(job: Job) -> bytes:
    file = read_text_file(job.source, _CHARSET)
    limit_pieces(file.text, MARKS, "lines and tags")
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
    token = next(_tokens(start_tag))
    return token.kind == "start" and not _Element().child(token).has_prose


def find_passages(text: str, locate: Callable[[int], str]) -> Iterator[Passage]:
    hidden = without_templates(text)
    open_elements = [_Element()]
    start = 0
    markups: list[Span] = []
    has_link_text = has_other_text = False

    def passage_until(end: int) -> list[Passage]:
        first_character = end - len(text[start:end].lstrip())
        kept = markups + spans_of(FILLED, hidden, (start, end))
        return find_passage(text, (start, end), locate(first_character), kept, _Text())

    for token in _tokens(hidden):
        span = token.span
        before = open_elements[-1]
        element = _advance(open_elements, token)
        if token.attributes and element.is_translatable:
            yield from _attribute_passages(text, hidden, token, locate(span[0]))

        is_block = token.name and token.name not in _INLINE and (before.has_prose or open_elements[-1].has_prose)
        is_next_menu_link = token.kind == "start" and token.name == "a" and has_link_text and not has_other_text
        if is_block or is_next_menu_link:
            yield from passage_until(span[0])
            start = span[1] if is_block else span[0]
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


def _attribute_passages(text: str, hidden: str, token: _Token, location: str) -> Iterator[Passage]:
    names = set(_TEXT_ATTRIBUTES)
    attribute = token.attributes.get
    if token.name == "meta" and (attribute("name") or attribute("property", "")).lower() in _TEXT_METADATA:
        names.add("content")
    if token.name == "input" and attribute("type", "").lower() in ("button", "reset", "submit"):
        names.add("value")
    for match in _ATTRIBUTE.finditer(hidden, *token.span):
        if match["name"].lower() not in names or not match["value"]:
            continue
        start, end = match.span("value")
        if match["value"][0] in "\"'":
            templates = spans_of(FILLED, hidden, (start, end))
            yield from find_passage(text, (start + 1, end - 1), location, templates, _Attribute())
        elif FILLER not in match["value"]:
            yield from find_passage(text, (start, end), location, [], _Attribute(missing_quote='"'))
