"""Translates a Word document: the body, tables, text boxes, headers, footers, notes, comments and alt text."""

import io
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, unescape
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from lxml import etree

from .job import Job
from .passages import BrokenDocument, Passage, Syntax, find_passage, spans_of
from .text_files import read_document

MAX_FILE_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 2**30  # with the pictures, which are copied piece by piece
MAX_PARTS = 50_000
MAX_XML_BYTES = 50 * 2**20  # of the parts with text
MAX_NODES = 2_000_000  # elements and attributes, which take up to 300 bytes each
MAX_RUNS = 250_000

_MAX_FIELD_DEPTH = 100  # Word allows 20
_READ_ERRORS = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error, etree.XMLSyntaxError)
_DAMAGED = "this is not a Word document, or it is damaged or has a password."
_TEXT_PART = re.compile(r"wordprocessingml\.(document\.main|header|footer|footnotes|endnotes|comments)\+xml")
_RUN = re.compile(rb"<(?:[\w.-]+:)?(?:t|docPr)[\s>]")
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


class _Runs(Syntax):
    def read(self, source: str) -> str:
        return unescape(source)

    def escape(self, text: str) -> str:
        return escape(text)

    def structure(self, source: str) -> object:
        return source.count(_BOUNDARY), super().structure(source)


class _AltText(Syntax):
    def read(self, source: str) -> str:
        return " ".join(source.split())


def translate_file(job: Job) -> bytes:
    content = read_document(job.source, MAX_FILE_BYTES)
    try:
        archive = _open(content)
        parts = _text_parts(archive)
        is_damaged = archive.testzip()
    except BrokenDocument:
        raise
    except _READ_ERRORS as error:
        raise BrokenDocument(_DAMAGED) from error
    if is_damaged:
        raise BrokenDocument(_DAMAGED)

    texts = [text for name, part in parts.items() for text in _find_texts(name, part) if text.passages]
    changed = set()
    for text, translation in zip(texts, job.rewrite([(text.source, text.passages) for text in texts]), strict=True):
        if translation != text.source:
            text.write(translation)
            changed.add(text.part)
    if not changed:
        return content
    output = io.BytesIO()
    with ZipFile(output, "w") as translated:
        for member in archive.infolist():
            with archive.open(member) as old, translated.open(copy(member), "w") as new:
                if member.filename in changed:
                    parts[member.filename].write(new, encoding="UTF-8", xml_declaration=True, standalone=True)
                else:
                    shutil.copyfileobj(old, new)
    return output.getvalue()


def _check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise BrokenDocument(f"it has more than the limit of {limit:,} {what}. Split it.")


def _open(content: bytes) -> ZipFile:
    _check(content.count(b"PK\x01\x02"), MAX_PARTS, "parts")  # each entry of the directory begins so
    archive = ZipFile(io.BytesIO(content))
    _check(sum(member.file_size for member in archive.infolist()), MAX_UNPACKED_BYTES, "bytes when it is unpacked")
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
        raise BrokenDocument(_DAMAGED)  # Word reads no other method, and Python would unpack one without a limit
    return archive


def _read_xml(archive: ZipFile, names: list[str]) -> list[Any]:
    sizes = [archive.getinfo(name).file_size for name in names]
    _check(sum(sizes), MAX_XML_BYTES, "bytes of XML")
    contents = [archive.open(name).read(size) for name, size in zip(names, sizes, strict=True)]  # a size may be false
    nodes = sum(xml.count(b"<") - xml.count(b"</") + xml.count(b"=") for xml in contents)
    _check(nodes, MAX_NODES, "XML elements and attributes")
    _check(sum(1 for xml in contents for _ in _RUN.finditer(xml)), MAX_RUNS, "runs of text")
    return list(map(_parse, contents))


def _parse(content: bytes) -> Any:
    tree = etree.parse(io.BytesIO(content), etree.XMLParser(resolve_entities=False))
    if tree.docinfo.doctype:
        raise BrokenDocument("this is not a Word document: its XML has a DOCTYPE.")
    return tree


def _text_parts(archive: ZipFile) -> dict[str, Any]:
    types = _read_xml(archive, ["[Content_Types].xml"])[0].iter("{*}Override")
    with_text = (part for part in types if _TEXT_PART.search(part.get("ContentType", "")))
    names = [part.get("PartName", "").lstrip("/") for part in with_text]
    if not names:
        raise BrokenDocument("this is not a Word document: it has no main part.")
    return dict(zip(names, _read_xml(archive, names), strict=True))


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2]


def _value(element: Any, attribute: str = "val") -> str:
    return element.get(etree.QName(etree.QName(element).namespace, attribute), "")


def _find_texts(name: str, part: Any) -> Iterator[_Text]:
    where = name.rpartition("/")[2].removesuffix(".xml")
    numbers = count(1)
    fields: list[str] = []  # the start of each open field's instruction. Fields can span paragraphs.
    for element in part.iter(etree.QName(etree.QName(part.getroot()).namespace, "p").text, "{*}docPr"):
        if _name(element) == "p":
            location = f"{where}, paragraph {next(numbers)}"
            for line in _lines(element, fields):
                text = _BOUNDARY.join(escape("".join(node.text for node in group)) for group in line)
                markups = spans_of(_BOUNDARIES, text)
                passages = find_passage(text, (0, len(text)), location, markups, _Runs())
                yield _Text(name, text, passages, partial(_write_line, line))
        elif text := element.get("descr"):
            location = f"{where}, picture {element.get('id')}"
            passages = find_passage(text, (0, len(text)), location, [], _AltText())
            yield _Text(name, text, passages, partial(element.set, "descr"))


def _write_line(line: _Line, translation: str) -> None:
    for group, text in zip(line, translation.split(_BOUNDARY), strict=True):
        for node in group:
            node.text = ""
        group[0].text = unescape(text)
        group[0].set(_XML_SPACE, "preserve")


def _lines(paragraph: Any, fields: list[str]) -> list[_Line]:
    lines: list[_Line] = [[]]
    is_code = _has_code_style(paragraph, "{*}pPr/{*}pStyle")
    style_of = lru_cache(maxsize=1)(_style)  # one run can hold many texts
    style = None  # of the text that the next text would continue
    for element in _content(paragraph):
        name = _name(element)
        if name == "t" and not element.text:
            continue
        if name == "t" and not is_code and all(map(_TEXT_FIELD.match, fields)):
            previous, style = style, style_of(element.getparent())
            if style and style != previous:
                lines[-1].append([])
            if style:
                lines[-1][-1].append(element)
            continue
        style = None
        if name in _BREAKS and lines[-1]:
            lines.append([])
        elif name == "fldChar" and _value(element, "fldCharType") == "begin":
            fields.append("")
            _check(len(fields), _MAX_FIELD_DEPTH, "fields inside each other")
        elif name == "fldChar" and _value(element, "fldCharType") == "end" and fields:
            fields.pop()
        elif name == "instrText" and fields:
            fields[-1] = (fields[-1] + (element.text or "")).lstrip()[:20]
    return lines


def _content(parent: Any) -> Iterator[Any]:
    """Yield the texts and objects of a paragraph in their order. A text box is an object with its own paragraphs."""
    for element in parent.iterchildren(etree.Element):
        name = _name(element)
        if name in _CONTAINERS or (name == "fldSimple" and _TEXT_FIELD.match(_value(element, "instr"))):
            yield from _content(element)
        elif name not in _INVISIBLE and _value(element, "name") != "_GoBack":  # Word's mark of the last edit
            yield element


def _has_code_style(element: Any, path: str) -> bool:
    return any(_CODE_STYLE.fullmatch(_value(style)) for style in element.iterfind(path))


def _style(run: Any) -> tuple[Any, set[tuple[str, str, str]]] | None:
    """Return what a reader can see of a run's style, or None for code.

    Word also splits runs by language, spelling and font hints.
    """
    if _has_code_style(run, "{*}rPr/{*}rStyle"):
        return None
    properties = set()
    for setting in run.iterfind("{*}rPr//*"):
        if (name := _name(setting)) not in ("lang", "noProof"):
            values = setting.attrib.items() or [("", "")]
            properties |= {(name, key, value) for key, value in values if not key.endswith("}hint")}
    return run.getparent(), properties
