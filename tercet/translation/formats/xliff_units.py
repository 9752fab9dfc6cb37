"""Finds the units of an XLIFF file, and copies those that a second file lacks into that file.

The XML is parsed with expat, because each element must know its place in the text, and lxml does not keep that.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from .catalogue import mention_changed_sources
from .passages import LINE_END, BrokenDocument, Change, line_end_of, replace_spans

_TAG = re.compile(r"""<(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_MAX_DEPTH = 200
_UNITS = ("trans-unit", "unit")
_CONTAINERS = ("file", "body", "group")
_TEXT_PARTS = ("source", "seg-source", "target", "segment", "ignorable")  # a unit's children, without its notes
_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_CDATA_OR_COMMENT = re.compile(r"<!\[CDATA\[(.*?)\]\]>|<!--.*?-->|<\?.*?\?>", re.DOTALL)


@dataclass(eq=False)
class Element:
    document: str  # the whole text, in which the positions count
    name: str  # without its prefix
    prefix: str  # with its colon
    attributes: dict[str, str]
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Element"] = field(default_factory=list)

    def named(self, *names: str) -> list["Element"]:
        return [child for child in self.children if child.name in names]

    def child(self, name: str) -> "Element | None":
        return next(iter(self.named(name)), None)

    @cached_property
    def containers(self) -> dict[tuple[str, str], "Element"]:
        """Return the children that can hold units, by their tag and their name."""
        return {(child.name, _name_of(child)): child for child in self.named(*_CONTAINERS)}

    def descendants(self) -> Iterator["Element"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def xml(self) -> str:
        return self.document[self.start : self.end]

    def content(self) -> str:
        """Return what the element holds, without comments and with CDATA sections as escaped text."""
        content = self.document[self.content_start : self.content_end]
        return _CDATA_OR_COMMENT.sub(lambda section: escape(section[1] or ""), content)

    def plain_text(self) -> str:
        """Return the content without its inline tags, which tools write in different ways."""
        return re.sub("<[^<>]*>", " ", self.content())

    def space_before(self) -> str:
        """Return the line break and the indentation before the element."""
        before = self.document[self.document.rfind(">", 0, self.start) + 1 : self.start]
        return before[len(before.rstrip()) :]

    def removal(self) -> Change:
        return (self.start - len(self.space_before()), self.end), ""


def parse_xml(text: str) -> Element:
    """Return the root element. Entities of the file's own are refused, because they hide text."""
    content = text.encode()
    parser = expat.ParserCreate("utf-8")
    open_elements = [Element(text, "", "", {}, 0, 0)]
    byte = character = 0

    def current_tag() -> tuple[int, int]:
        nonlocal byte, character
        character += len(content[byte : parser.CurrentByteIndex].decode())
        byte = parser.CurrentByteIndex
        tag = _TAG.match(text, character)
        assert tag
        return tag.span()

    def open_element(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MAX_DEPTH:
            problem = f"the XML is nested more than {_MAX_DEPTH} levels deep"
            raise BrokenDocument(f"line {parser.CurrentLineNumber}: {problem}.")
        prefix, colon, name = name.rpartition(":")
        element = Element(text, name, prefix + colon, attributes, *current_tag())
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def close_element(name: str) -> None:
        element = open_elements.pop()
        if text.endswith("/>", 0, element.content_start):
            element.content_end = element.end = element.content_start
        else:
            element.content_end, element.end = current_tag()

    def refuse_entity(name: str, *_: object) -> None:
        raise BrokenDocument(f"line {parser.CurrentLineNumber} has the XML entity {name}. Replace it by its text.")

    parser.StartElementHandler = open_element
    parser.EndElementHandler = close_element
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise BrokenDocument(f"line {error.lineno}: this is not XML: {expat.ErrorString(error.code)}.") from error
    return open_elements[0].children[0]


class Unit(NamedTuple):
    element: Element  # a <trans-unit> in version 1, a <segment> in version 2
    source: Element
    target: Element | None
    keeps_space: bool

    def needs_translation(self) -> bool:
        """Return whether the target is missing, empty, or a copy of the source that is marked as untranslated."""
        if not self.target or not re.sub(r"</?(?:\w+:)?mrk\b[^<>]*>", "", self.target.content()).strip():
            return True
        is_marked = any(one.attributes.get("state") in _UNTRANSLATED_STATES for one in (self.element, self.target))
        return is_marked and self.target.content().split() == self.source.content().split()


def find_units(element: Element, is_translatable: bool = True, keeps_space: bool = False) -> Iterator[Unit]:
    attribute = element.attributes.get
    is_translatable = {"yes": True, "no": False}.get(attribute("translate", ""), is_translatable)
    keeps_space = {"preserve": True, "default": False}.get(attribute("xml:space", ""), keeps_space)
    if element.name not in ("trans-unit", "segment"):
        for child in element.children:
            yield from find_units(child, is_translatable, keeps_space)
        return
    source = element.child("seg-source") or element.child("source")
    if source and is_translatable and "gettext-domain-header" not in attribute("restype", ""):
        keeps_space = keeps_space or source.attributes.get("xml:space") == "preserve"
        yield Unit(element, source, element.child("target"), keeps_space)


_Added = defaultdict[Element, list[Element]]  # by the output's element that gets them
_Pairs = Iterator[tuple[Element, Element]]


def merge(source: Element, output: Element) -> str:
    """Return the text of `output` with the units of `source` that it lacks. A unit is known by its file and its id."""
    changes: list[Change] = []
    added: _Added = defaultdict(list)
    changed_sources = []
    for own, unit in dict(_pair_files(source, output, added)).items():  # once, also if the source repeats an id
        if not any(find_units(unit)) or not any(find_units(own)):
            continue
        is_changed = _source_text(unit) != _source_text(own)
        if _is_translated(own):
            changed_sources += [f"unit {_name_of(own)}"] if is_changed else []
        elif is_changed or _is_translated(unit):
            first, *others = own.named(*_TEXT_PARTS)
            parts = first.space_before().join(part.xml() for part in unit.named(*_TEXT_PARTS))
            changes += [((first.start, first.end), parts), *(part.removal() for part in others)]
    mention_changed_sources(changed_sources)
    changes += [_appended(parent, elements) for parent, elements in added.items()]
    changes += _declared_namespaces(source, output, copied="".join(text for _, text in changes))
    line_end = line_end_of(output.document)
    return replace_spans(output.document, ((span, LINE_END.sub(line_end, text)) for span, text in changes))


def _pair_files(source: Element, output: Element, added: _Added) -> _Pairs:
    """Yield each unit of the output with the same unit of the source. What the output lacks goes into `added`."""
    files = source.named("file")
    own_files = {_name_of(file): file for file in output.named("file")}
    is_only_file = len(files) == len(own_files) == 1  # some tools name a file after its language
    for file in files:
        if own := next(iter(own_files.values())) if is_only_file else own_files.get(_name_of(file)):
            yield from _pair_children(file, own, _units_by_key(own), added)
        else:
            added[output].append(file)


def _pair_children(container: Element, own: Element, units: dict[str, Element], added: _Added) -> _Pairs:
    for child in container.named(*_UNITS, *_CONTAINERS):
        same = own.containers.get((child.name, _name_of(child)))
        inside = _units_by_key(child)
        if child.name in _UNITS and _key_of(child) in units:
            yield units[_key_of(child)], child
        elif child.name in _UNITS:
            added[own].append(child)
        elif (same and (_name_of(child) or child.name == "body")) or any(key in units for key in inside):
            yield from _pair_children(child, same or own, units, added)
        elif inside:
            added[own].append(child)


def _appended(parent: Element, elements: list[Element]) -> Change:
    last = parent.children[-1] if parent.children else None
    new = "".join((last or element).space_before() + element.xml() for element in elements)
    if parent.content_start == parent.end:  # as in <body/>
        return (parent.end - 2, parent.end), f">{new}</{parent.prefix}{parent.name}>"
    end = last.end if last else parent.content_start
    return (end, end), new


def _declared_namespaces(source: Element, output: Element, copied: str) -> Iterator[Change]:
    """Declare the prefixes that the copied elements use."""
    end = output.start + len(f"<{output.prefix}{output.name}")
    for name, address in sorted(source.attributes.items()):
        is_used = f"{name[6:]}:" in copied if name.startswith("xmlns:") else name == "xmlns" and output.prefix
        if copied and is_used and name not in output.attributes:
            yield (end, end), f" {name}={quoteattr(address)}"


def _units_by_key(container: Element) -> dict[str, Element]:
    return {_key_of(unit): unit for unit in container.descendants() if unit.name in _UNITS}


def _key_of(unit: Element) -> str:
    return _name_of(unit) or _source_text(unit)


def _name_of(element: Element) -> str:
    return next(filter(None, map(element.attributes.get, ("id", "original", "resname"))), "")


def _source_text(element: Element) -> str:
    return " ".join(word for unit in find_units(element) for word in unit.source.plain_text().split())


def _is_translated(element: Element) -> bool:
    return not all(unit.needs_translation() for unit in find_units(element))
