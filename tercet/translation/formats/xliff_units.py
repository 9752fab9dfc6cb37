"""Finds the units of an XLIFF file, and copies those that a second file lacks into that file.

The XML is parsed with expat, because each element must know its place in the text, and lxml does not keep that.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from .catalogue import mention_changed_sources
from .passages import LINE_END, BrokenDocument, Span, line_end_of, replace_spans

_TAG = re.compile(r"""<(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_MAX_DEPTH = 200
_UNITS = ("trans-unit", "unit")
_CONTAINERS = ("file", "body", "group")
_TEXT_PARTS = ("source", "seg-source", "target", "segment", "ignorable")  # a unit's children, without its notes
_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_CDATA_OR_COMMENT = re.compile(r"<!\[CDATA\[(.*?)\]\]>|<!--.*?-->|<\?.*?\?>", re.DOTALL)


@dataclass
class Element:
    name: str  # without its prefix
    prefix: str  # with its colon
    attributes: dict[str, str]
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Element"] = field(default_factory=list)

    def child(self, name: str) -> "Element | None":
        return next((child for child in self.children if child.name == name), None)

    def descendants(self) -> Iterator["Element"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def parse_xml(text: str) -> Element:
    """Return the root element. Entities of the file's own are refused, because they hide text."""
    content = text.encode()
    parser = expat.ParserCreate("utf-8")
    open_elements = [Element("", "", {}, 0, 0)]
    byte = character = 0

    def position() -> int:
        nonlocal byte, character
        character += len(content[byte : parser.CurrentByteIndex].decode())
        byte = parser.CurrentByteIndex
        return character

    def tag_end(start: int) -> int:
        tag = _TAG.match(text, start)
        assert tag
        return tag.end()

    def open_element(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > _MAX_DEPTH:
            raise BrokenDocument(
                f"line {parser.CurrentLineNumber}: the XML is nested more than {_MAX_DEPTH} levels deep."
            )
        prefix, colon, name = name.rpartition(":")
        element = Element(name, prefix + colon, attributes, position(), tag_end(position()))
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def close_element(name: str) -> None:
        element = open_elements.pop()
        if text.endswith("/>", 0, element.content_start):
            element.content_end = element.end = element.content_start
        else:
            element.content_end = position()
            element.end = tag_end(element.content_end)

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


@dataclass(frozen=True)
class Unit:
    element: Element  # a <trans-unit> in version 1, a <segment> in version 2
    source: Element
    target: Element | None
    keeps_space: bool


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


def needs_translation(text: str, unit: Unit) -> bool:
    """Return whether the target is missing, empty, or a copy of the source that is marked as untranslated."""
    if unit.target is None:
        return True
    target = content_of(text, unit.target)
    if not re.sub(r"</?(?:\w+:)?mrk\b[^<>]*>", "", target).strip():
        return True
    is_marked = any(element.attributes.get("state") in _UNTRANSLATED_STATES for element in (unit.element, unit.target))
    return is_marked and target.split() == content_of(text, unit.source).split()


def content_of(text: str, element: Element) -> str:
    """Return what the element holds, without comments and with CDATA sections as escaped text."""
    content = text[element.content_start : element.content_end]
    return _CDATA_OR_COMMENT.sub(lambda section: escape(section[1] or ""), content)


def space_before(text: str, element: Element) -> str:
    """Return the line break and the indentation before an element."""
    before = text[text.rfind(">", 0, element.start) + 1 : element.start]
    return before[len(before.rstrip()) :]


class Merge:
    """Gives the output the units of the source that it lacks. A unit is known by its `<file>` and its id."""

    def __init__(self, source: str, source_root: Element, output: str, output_root: Element) -> None:
        self.source = source
        self.output = output
        self.changes: list[tuple[Span, str]] = []
        self.added: dict[int, tuple[Element, list[str]]] = {}  # by the start of the output's element that gets them
        self.changed_sources: list[str] = []
        files = [child for child in source_root.children if child.name == "file"]
        own_files = {_name_of(child): child for child in output_root.children if child.name == "file"}
        for file in files:
            is_only_file = len(files) == len(own_files) == 1  # some tools name a file after its language
            if own := next(iter(own_files.values())) if is_only_file else own_files.get(_name_of(file)):
                units = {self._key(output, unit): unit for unit in own.descendants() if unit.name in _UNITS}
                self._merge_children(file, own, units)
            else:
                self._add(file, output_root)
        self._declare_namespaces(source_root, output_root)

    def text(self) -> str:
        mention_changed_sources(self.changed_sources)
        changes = [*self.changes, *(self._appended(parent, "".join(new)) for parent, new in self.added.values())]
        line_end = line_end_of(self.output)
        return replace_spans(self.output, ((span, LINE_END.sub(line_end, text)) for span, text in changes))

    def _merge_children(self, container: Element, own: Element, units: dict[str, Element]) -> None:
        own_containers = {(child.name, _name_of(child)): child for child in own.children}
        for child in container.children:
            if child.name in _UNITS and (old := units.get(self._key(self.source, child))):
                self._update(child, old)
            elif child.name in _UNITS:
                self._add(child, own)
            elif child.name in _CONTAINERS:
                same = own_containers.get((child.name, _name_of(child)))
                keys = (self._key(self.source, unit) for unit in child.descendants() if unit.name in _UNITS)
                if (same and (_name_of(child) or child.name == "body")) or any(key in units for key in keys):
                    self._merge_children(child, same or own, units)
                elif any(unit.name in _UNITS for unit in child.descendants()):
                    self._add(child, own)

    def _update(self, element: Element, own: Element) -> None:
        """Give an untranslated unit of the output the text that the source has now, and its translation if any."""
        new_units, old_units = list(find_units(element)), list(find_units(own))
        if not new_units or not old_units:
            return
        is_changed = _words(self.source, new_units) != _words(self.output, old_units)
        if not all(needs_translation(self.output, unit) for unit in old_units):
            self.changed_sources += [f"unit {_name_of(own)}"] if is_changed else []
        elif is_changed or not all(needs_translation(self.source, unit) for unit in new_units):
            first, *others = _text_parts(own)
            parts = (self.source[part.start : part.end] for part in _text_parts(element))
            self.changes.append(((first.start, first.end), space_before(self.output, first).join(parts)))
            self.changes += [((part.start - len(space_before(self.output, part)), part.end), "") for part in others]

    def _add(self, element: Element, parent: Element) -> None:
        space = (
            space_before(self.output, parent.children[-1]) if parent.children else space_before(self.source, element)
        )
        self.added.setdefault(parent.start, (parent, []))[1].append(space + self.source[element.start : element.end])

    def _appended(self, parent: Element, new: str) -> tuple[Span, str]:
        if parent.content_start == parent.end:  # as in <body/>
            return (parent.end - 2, parent.end), f">{new}</{parent.prefix}{parent.name}>"
        end = parent.children[-1].end if parent.children else parent.content_start
        return (end, end), new

    def _declare_namespaces(self, source_root: Element, root: Element) -> None:
        """Declare the prefixes that the copied elements use."""
        copied = "".join([*(text for _, text in self.changes), *("".join(new) for _, new in self.added.values())])
        end = root.start + len(f"<{root.prefix}{root.name}")
        for name, address in source_root.attributes.items():
            is_used = f"{name[6:]}:" in copied if name.startswith("xmlns:") else name == "xmlns" and root.prefix
            if copied and is_used and name not in root.attributes:
                self.changes.append(((end, end), f" {name}={quoteattr(address)}"))

    @staticmethod
    def _key(text: str, unit: Element) -> str:
        return _name_of(unit) or " ".join(_words(text, list(find_units(unit))))


def _name_of(element: Element) -> str:
    return next(filter(None, map(element.attributes.get, ("id", "original", "resname"))), "")


def _words(text: str, units: list[Unit]) -> list[str]:
    """Return the words of the units' sources, without the inline tags, which tools write in different ways."""
    return re.sub("<[^<>]*>", " ", " ".join(content_of(text, unit.source) for unit in units)).split()


def _text_parts(unit: Element) -> list[Element]:
    return [child for child in unit.children if child.name in _TEXT_PARTS]
