"""Fills the missing targets of XLIFF 1.2 and 2, and marks them as unreviewed. An existing target stays as it is."""

import re
from collections.abc import Iterator
from typing import Self
from xml.etree import ElementTree
from xml.sax.saxutils import escape, unescape

from ...utils.logging import logger
from . import messages
from .catalogue import Catalogue, Filled
from .job import Job
from .message_markup import find_constructs
from .passages import (
    MAX_PIECES,
    BrokenDocument,
    Change,
    LineNumbers,
    Passage,
    Span,
    Syntax,
    find_passage,
    limit_pieces,
    replace_spans,
    spans_of,
    split_span,
    unwrap,
)
from .xliff_units import Element, Unit, find_units, merge, parse_xml

_TEXT_INSIDE = ("g", "mrk", "pc")  # every other inline element stands for code
_LINE_BREAK = re.compile(r"[\r\n]|&#(?:10|13|x0*[aAdD]);")
_ATTRIBUTE = re.compile(r"""(?P<before>(?<!\s)\s+(?P<name>[^\s=]+)\s*=\s*)(?P<quote>["']).*?(?P=quote)""", re.DOTALL)
# Version 2 has no state for a translation that needs a review. Tools take every state after `initial` for done.
_UNREVIEWED_SEGMENT = {"state": "initial", "subState": "tercet:needs-review-translation"}


class _Content(Syntax):
    def read(self, source: str) -> str:
        return ElementTree.fromstring(f"<text>{unwrap(source)}</text>").text or ""

    def escape(self, text: str) -> str:
        return escape(text)

    def structure(self, source: str) -> object:
        return re.findall("<[^<>]*>", source), super().structure(unescape(source))


class XliffCatalogue(Catalogue):
    charset = re.compile(r"""\A<\?xml\s[^<>]*?encoding\s*=\s*["'](?P<name>[\w-]+)""")

    def __init__(self, text: str) -> None:
        super().__init__(text)
        limit_pieces(text, rf"<(?!/)|&#|{messages.MARKS}", "lines, tags and marks")
        limit_pieces(text, "=", "lines and attributes", 2 * MAX_PIECES)
        self.root = parse_xml(text)
        if self.root.name != "xliff":
            raise BrokenDocument(f"this is not XLIFF: its root is <{self.root.name}>.")
        self.is_version_2 = self.root.attributes.get("version", "").startswith("2")
        attribute = (self.root.attributes | (self.root.child("file") or self.root).attributes).get
        language = attribute("trgLang") or attribute("target-language") or "und"
        self.is_in_source_language = language == (attribute("srcLang") or attribute("source-language"))
        self.language = None if self.is_in_source_language or language == "und" else language

    def fill(self, earlier: Self | None, job: Job) -> Filled:
        if earlier is None:
            return self._fill_missing(job)
        if earlier.is_version_2 != self.is_version_2:
            raise BrokenDocument("one is XLIFF 1, and the other is XLIFF 2.")
        source = self.root
        if self.is_in_source_language:  # its targets are no translations
            targets = (unit.target for unit in find_units(source) if unit.target)
            source = parse_xml(replace_spans(self.text, map(Element.removal, targets)))
        return XliffCatalogue(merge(source, earlier.root))._fill_missing(job)

    def _fill_missing(self, job: Job) -> Filled:
        lines = LineNumbers(self.text)
        units, sources, kept = [], [], []
        for unit in find_units(self.root):
            if unit.target and not unit.needs_translation():
                kept.append(unit.target.plain_text())
                continue
            units.append(unit)
            content = unit.source.content()
            sources.append((content, _find_passages(content, lines.location(unit.source.start), unit.keeps_space)))
        changes: list[Change] = []
        filled = 0
        for unit, translation in zip(units, job.rewrite(sources), strict=True):
            if translation != unit.source.content():
                changes += _fill_target(unit, translation, self.is_version_2)
                filled += 1
        if filled and self.is_version_2 and "trgLang" not in self.root.attributes:  # required if there is a target
            if (language := job.language()) is None:
                logger.warning('The XLIFF file names no target language. Replace "und" in its trgLang attribute.')
            changes.append(_with_attributes(self.root, {"trgLang": language or "und"}))
        return Filled(replace_spans(self.text, changes), kept, filled)


translate_file = XliffCatalogue.translate_file


def _find_passages(content: str, location: str, keeps_space: bool) -> Iterator[Passage]:
    opening = "<text>"
    wrapped = f"{opening}{content}</text>"
    markups: list[Span] = [construct.span for construct in find_constructs(wrapped) if not construct.text]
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
    for span, inside in split_span(separators, (len(opening), len(opening) + len(content)), markups):
        for passage in find_passage(wrapped, span, location, inside, _Content()):
            yield passage.moved(lambda position: position - len(opening))


def _fill_target(unit: Unit, translation: str, is_version_2: bool) -> Iterator[Change]:
    state = {} if is_version_2 else {"state": "needs-review-translation"}
    name = f"{unit.source.prefix}target"
    if is_version_2:
        yield _with_attributes(unit.element, _UNREVIEWED_SEGMENT)
    elif unit.element.attributes.get("approved") == "yes":
        yield _with_attributes(unit.element, {"approved": "no"})
    if unit.target:
        if "state-qualifier" in unit.target.attributes:
            state["state-qualifier"] = "mt-suggestion"
        _, tag = _with_attributes(unit.target, state)
        yield (unit.target.start, unit.target.end), f"{re.sub(r'/>$', '>', tag)}{translation}</{name}>"
    else:
        space = {"xml:space": "preserve"} if unit.source.attributes.get("xml:space") == "preserve" else {}
        target = f"<{name}{_written(space | state)}>{translation}</{name}>"
        yield (unit.source.end, unit.source.end), unit.source.space_before() + target


def _with_attributes(element: Element, values: dict[str, str]) -> Change:
    """Return the place of an element's start tag, and that tag with the given attributes set."""

    def changed(found: re.Match[str]) -> str:
        value = values.get(found["name"])
        return found[0] if value is None else found["before"] + found["quote"] + value + found["quote"]

    tag = _ATTRIBUTE.sub(changed, element.document[element.start : element.content_start])
    end = len(tag[:-1].removesuffix("/").rstrip())
    new = {name: value for name, value in values.items() if name not in element.attributes}
    return (element.start, element.content_start), tag[:end] + _written(new) + tag[end:]


def _written(attributes: dict[str, str]) -> str:
    return "".join(f' {name}="{value}"' for name, value in attributes.items())
