"""Translates a Word document: the body, tables, text boxes, headers, footers, notes, comments and alt text."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, unescape
from zipfile import BadZipFile, ZipFile

from lxml import etree

from .passages import BrokenDocument, Job, Passage, escaping, find_passage, spans_of
from .text_files import read_document

MAX_UNPACKED_BYTES = 2**30

_READ_ERRORS = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error, etree.XMLSyntaxError)
_TEXT_PART = re.compile(r"wordprocessingml\.(document\.main|header|footer|footnotes|endnotes|comments)\+xml")
_CODE_STYLE = re.compile("VerbatimChar|SourceCode|HTML(Code|Preformatted)|Code(Char)?")
_TEXT_FIELD = re.compile(r"\s*(HYPERLINK|TOC)\b")  # Word computes the results of other fields again
_BREAKS = ("br", "cr", "tab", "ptab")
_INVISIBLE = ("pPr", "rPr", "sdtPr", "sdtEndPr", "proofErr", "lastRenderedPageBreak", "softHyphen", "bookmarkEnd")
_CONTAINERS = ("r", "hyperlink", "ins", "moveTo", "smartTag", "sdt", "sdtContent", "customXml", "dir", "bdo")
_BOUNDARY = "<run/>"  # stands for a change of style, or for an object between two texts
_BOUNDARIES = re.compile(_BOUNDARY)
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"

_Line = list[list[Any]]  # the <w:t> elements of a paragraph up to a tab or a line break, in groups of the same style


class _Text(NamedTuple):
    part: str
    source: str
    passages: list[Passage]
    write: Callable[[str], None]  # puts a translation into the part


def translate_file(job: Job) -> bytes:
    content = read_document(job.source)
    try:
        archive = ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BrokenDocument(f"the document unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB.")
        members = {member.filename: archive.read(member) for member in archive.infolist()}
        parts = {name: _parse(members[name]) for name in _text_parts(members)}
    except BrokenDocument:
        raise
    except _READ_ERRORS as error:
        raise BrokenDocument("this is not a Word document, or it is damaged or has a password.") from error

    texts = [text for name, part in parts.items() for text in _find_texts(name, part)]
    changed = set()
    for text, translation in zip(texts, job.rewrite([(text.source, text.passages) for text in texts]), strict=True):
        if translation != text.source:
            text.write(translation)
            changed.add(text.part)
    if not changed:
        return content
    for name in changed:
        members[name] = etree.tostring(parts[name], encoding="UTF-8", xml_declaration=True, standalone=True)
    output = io.BytesIO()
    with ZipFile(output, "w") as translated:
        for member in archive.infolist():
            translated.writestr(member, members[member.filename])
    return output.getvalue()


def _parse(content: bytes) -> Any:
    tree = etree.parse(io.BytesIO(content), etree.XMLParser(resolve_entities=False))
    if tree.docinfo.doctype:
        raise BrokenDocument("this is not a Word document: its XML has a DOCTYPE.")
    return tree


def _text_parts(members: dict[str, bytes]) -> list[str]:
    types = _parse(members["[Content_Types].xml"]).iter("{*}Override")
    names = [part.get("PartName").lstrip("/") for part in types if _TEXT_PART.search(part.get("ContentType", ""))]
    if not names:
        raise BrokenDocument("this is not a Word document: it has no main part.")
    return names


def _name(element: Any) -> str:
    return etree.QName(element).localname


def _value(element: Any, attribute: str = "val") -> str:
    return element.get(etree.QName(etree.QName(element).namespace, attribute), "")


def _find_texts(name: str, part: Any) -> Iterator[_Text]:
    where = name.rpartition("/")[2].removesuffix(".xml")
    numbers = count(1)
    fields: list[str] = []  # the instructions of the open fields, which can span paragraphs
    for element in part.iter(etree.QName(etree.QName(part.getroot()).namespace, "p").text, "{*}docPr"):
        if _name(element) == "p":
            location = f"{where}, paragraph {next(numbers)}"
            for line in _lines(element, fields):
                text = _BOUNDARY.join(escape("".join(node.text for node in group)) for group in line)
                markups = spans_of(_BOUNDARIES, text)
                passages = find_passage(text, (0, len(text)), location, markups, unescape, escaping(escape))
                yield _Text(name, text, passages, partial(_write_line, line))
        elif text := element.get("descr"):
            location = f"{where}, picture {element.get('id')}"
            passages = find_passage(text, (0, len(text)), location, [], lambda text: " ".join(text.split()), list)
            yield _Text(name, text, passages, partial(element.set, "descr"))


def _write_line(line: _Line, translation: str) -> None:
    for group, text in zip(line, translation.split(_BOUNDARY), strict=True):
        for node in group:
            node.text = ""
        group[0].text = unescape(text)
        group[0].set(_XML_SPACE, "preserve")


def _lines(paragraph: Any, fields: list[str]) -> list[_Line]:
    lines: list[_Line] = [[]]
    style = None  # of the text that the next text would continue
    for element in _content(paragraph):
        name = _name(element)
        if name == "t" and not element.text:
            continue
        if name == "t" and all(map(_TEXT_FIELD.match, fields)) and not _is_code(element.getparent(), paragraph):
            if style != (style := _style(element.getparent())):
                lines[-1].append([])
            lines[-1][-1].append(element)
            continue
        style = None
        if name in _BREAKS:
            lines.append([])
        elif name == "fldChar" and _value(element, "fldCharType") == "begin":
            fields.append("")
        elif name == "fldChar" and _value(element, "fldCharType") == "end" and fields:
            fields.pop()
        elif name == "instrText" and fields:
            fields[-1] += element.text or ""
    return lines


def _content(parent: Any) -> Iterator[Any]:
    """Yield the texts and objects of a paragraph in their order. A text box is an object with its own paragraphs."""
    for element in parent.iterchildren(etree.Element):
        name = _name(element)
        if name in _CONTAINERS or (name == "fldSimple" and _TEXT_FIELD.match(_value(element, "instr"))):
            yield from _content(element)
        elif name not in _INVISIBLE and _value(element, "name") != "_GoBack":  # Word's mark of the last edit
            yield element


def _is_code(run: Any, paragraph: Any) -> bool:
    styles = run.findall("{*}rPr/{*}rStyle") + paragraph.findall("{*}pPr/{*}pStyle")
    return any(_CODE_STYLE.fullmatch(_value(style)) for style in styles)


def _style(run: Any) -> tuple[Any, set[tuple[str, str, str]]]:
    """Return what a reader can see of a run's style. Word also splits runs by language, spelling and font hints."""
    properties = set()
    for setting in run.iterfind("{*}rPr//*"):
        if (name := _name(setting)) not in ("lang", "noProof"):
            values = setting.attrib.items() or [("", "")]
            properties |= {(name, key, value) for key, value in values if not key.endswith("}hint")}
    return run.getparent(), properties
