"""Parses XML into elements that know their place in the source, which lxml's do not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from .passages import BrokenDocument

_TAG = re.compile(r"""<(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_MAX_DEPTH = 200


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
