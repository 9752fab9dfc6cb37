"""Fills the missing targets of XLIFF 1.2 and 2. A target that someone has translated stays as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from ...utils.logging import logger
from ..segments import TranslateSegments
from .passages import (
    BrokenDocument,
    LineNumbers,
    Passage,
    Span,
    escaping,
    find_passage,
    replace_spans,
    rewrite,
    spans_of,
    split_at,
    unwrap,
)
from .xml_tree import Element, parse_xml

CHARSET = re.compile(r"""\A<\?xml\s[^<>]*?encoding\s*=\s*["'](?P<name>[\w-]+)""")

_TEXT_INSIDE = ("g", "mrk", "pc")  # every other inline element stands for code
_UNTRANSLATED_STATE = re.compile(r"""(\sstate\s*=\s*["'])(?:new|needs-translation|initial)(?=["'])""")
_CDATA_OR_COMMENT = re.compile(r"<!\[CDATA\[(.*?)\]\]>|<!--.*?-->|<\?.*?\?>", re.DOTALL)
_LINE_BREAK = re.compile(r"[\r\n]|&#(?:10|13|x0*[aAdD]);")


@dataclass(frozen=True)
class _Unit:
    element: Element  # a <trans-unit> in version 1, a <segment> in version 2
    source: Element
    target: Element | None
    keeps_space: bool


def translate_text(text: str, translate: TranslateSegments) -> str:
    root = parse_xml(text)
    if root.name != "xliff":
        raise BrokenDocument(f"this is not XLIFF: its root is <{root.name}>.")
    is_version_2 = root.attributes.get("version", "").startswith("2")
    lines = LineNumbers(text)
    units = [unit for unit in _units(root, True, False) if _needs_translation(text, unit)]
    contents = [_content(text, unit.source) for unit in units]
    sources = [
        (content, list(_find_passages(content, lines.location(unit.source.start), unit.keeps_space)))
        for unit, content in zip(units, contents, strict=True)
    ]
    changes: list[tuple[Span, str]] = []
    for unit, content, translation in zip(units, contents, rewrite(sources, translate), strict=True):
        if translation != content:
            changes += _fill_target(text, unit, translation, is_version_2)
    if changes and is_version_2 and "trgLang" not in root.attributes:  # required as soon as there is a target
        logger.warning('The XLIFF file names no target language. Replace "und" in its trgLang attribute.')
        changes.append(((root.content_start - 1, root.content_start - 1), ' trgLang="und"'))
    return replace_spans(text, changes)


def _units(element: Element, is_translatable: bool, keeps_space: bool) -> Iterator[_Unit]:
    attribute = element.attributes.get
    is_translatable = {"yes": True, "no": False}.get(attribute("translate", ""), is_translatable)
    keeps_space = {"preserve": True, "default": False}.get(attribute("xml:space", ""), keeps_space)
    if element.name not in ("trans-unit", "segment"):
        for child in element.children:
            yield from _units(child, is_translatable, keeps_space)
        return
    source = element.child("seg-source") or element.child("source")
    if source and is_translatable and "gettext-domain-header" not in attribute("restype", ""):
        keeps_space = keeps_space or source.attributes.get("xml:space") == "preserve"
        yield _Unit(element, source, element.child("target"), keeps_space)


def _needs_translation(text: str, unit: _Unit) -> bool:
    """Return whether the target is missing, empty, or a copy of the source that is marked as untranslated."""
    if unit.target is None:
        return True
    target = _content(text, unit.target)
    if not re.sub(r"</?(?:\w+:)?mrk\b[^<>]*>", "", target).strip():
        return True
    is_marked = any(_UNTRANSLATED_STATE.search(_start_tag(text, element)) for element in (unit.element, unit.target))
    return is_marked and target.split() == _content(text, unit.source).split()


def _start_tag(text: str, element: Element) -> str:
    return text[element.start : element.content_start]


def _content(text: str, element: Element) -> str:
    """Return what the element holds, without comments and with CDATA sections as escaped text."""
    content = text[element.content_start : element.content_end]
    return _CDATA_OR_COMMENT.sub(lambda section: escape(section[1] or ""), content)


def _find_passages(content: str, location: str, keeps_space: bool) -> Iterator[Passage]:
    def read(source: str) -> str:
        return ElementTree.fromstring(f"<text>{unwrap(source)}</text>").text or ""

    opening = "<text>"
    wrapped = f"{opening}{content}</text>"
    markups: list[Span] = []
    separators = spans_of(_LINE_BREAK, wrapped) if keeps_space else []
    for element in parse_xml(wrapped).descendants():
        attribute = element.attributes.get
        tags = [(element.start, element.content_start), (element.content_end, element.end)]
        if element.name not in _TEXT_INSIDE or attribute("translate") == "no" or attribute("mtype") == "protected":
            markups.append((element.start, element.end))
        elif attribute("mtype") == "seg":
            separators += tags
        else:
            markups += tags
    for span, inside in split_at(separators, (len(opening), len(opening) + len(content)), markups):
        for passage in find_passage(wrapped, span, location, inside, read, escaping(escape)):
            yield passage.moved(lambda position: position - len(opening))


def _fill_target(text: str, unit: _Unit, translation: str, is_version_2: bool) -> Iterator[tuple[Span, str]]:
    state = "translated" if is_version_2 else "needs-review-translation"
    name = f"{unit.source.prefix}target"
    if is_version_2:
        segment = unit.element
        yield (segment.start, segment.content_start), _UNTRANSLATED_STATE.sub(rf"\1{state}", _start_tag(text, segment))
    if unit.target:
        tag = _UNTRANSLATED_STATE.sub(rf"\1{state}", _start_tag(text, unit.target))
        yield (unit.target.start, unit.target.end), f"{re.sub(r'/>$', '>', tag)}{translation}</{name}>"
    else:
        before = text[unit.element.content_start : unit.source.start]
        indentation = before[len(before.rstrip()) :]
        space = ' xml:space="preserve"' if unit.source.attributes.get("xml:space") == "preserve" else ""
        yield (unit.source.end, unit.source.end), f"{indentation}<{name}{space}>{translation}</{name}>"
