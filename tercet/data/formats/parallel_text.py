"""Reads the formats of translation tools: TMX, XLIFF and gettext's PO. Each unit becomes a text for each language."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from lxml import etree

from ...errors import TercetError
from ..sources.lines import read_bytes
from ..sources.source import Source
from .base import Format, Layout, LocatedObject

FUZZY = "fuzzy"  # the name of the field that says whether a unit's translation is marked as unfinished
_MAX_FILE_BYTES = 300 * 2**20
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING_CODES = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")  # they hold the markup of the original document
_UNFINISHED_STATE = re.compile("new|initial|needs-.*")


class _Unit(NamedTuple):
    texts: dict[str, str]  # by language tag, the source first
    is_fuzzy: bool = False


def normalize_language(tag: str) -> str:
    """Return a language tag in one spelling: `zh-cn` for `zh_CN`."""
    return tag.strip().lower().replace("_", "-")


def _read_units(source: Source, name: str, parse: Callable[[bytes], Iterator[_Unit]]) -> Iterator[LocatedObject]:
    """Yield each unit with a field for every language of the file, so that a missing translation is an empty text."""
    content = read_bytes(source, _MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise TercetError(f"{source} is larger than the limit of 300 MB for {name}. Split it, or export it as TSV.")
    try:
        units = list(parse(content))
    except Exception as error:  # translate-toolkit passes on whatever its parsers raise, assertions too
        cause = " ".join(str(error).split())[:200].rstrip(".") or "it is another kind of file"
        raise TercetError(f"Cannot read {source} as {name}: {cause}.") from error
    no_texts = {language: "" for unit in units for language in unit.texts}
    for number, unit in enumerate(units, start=1):
        yield f"{source}, unit {number}", {**no_texts, **unit.texts, FUZZY: unit.is_fuzzy}


def _tmx_units(content: bytes) -> Iterator[_Unit]:
    from translate.storage.tmx import tmxfile

    memory = _as_plain_text(tmxfile.parsestring(content))
    source_language = normalize_language(memory.sourcelanguage or "").partition("-")[0]
    for unit in memory.units:
        variants = [
            (normalize_language(node.get(_XML_LANG) or node.get("lang", "")), unit.getNodeText(node) or "")
            for node in unit.getlanguageNodes()
        ]
        yield _Unit(dict(sorted(variants, key=lambda variant: variant[0].partition("-")[0] != source_language)))


def _xliff_units(content: bytes) -> Iterator[_Unit]:
    from translate.storage.xliff import Xliff1File
    from translate.storage.xliff2 import Xliff2File

    is_version_2 = b"xliff:document:2." in content.replace(b"\0", b"")  # UTF-16 has a NUL beside each letter
    document = _as_plain_text((Xliff2File if is_version_2 else Xliff1File)(io.BytesIO(content)))
    for unit in document.units:
        if not unit.istranslatable() or "gettext-domain-header" in unit.xmlelement.get("restype", ""):
            continue
        # In version 1, each <file> of a document has its own languages, and the state is that of the target.
        file = next(unit.xmlelement.iterancestors("{*}file"))
        languages = _two_languages(
            file.get("source-language") or document.sourcelanguage,
            file.get("target-language") or document.targetlanguage,
        )
        states = [node.get("state", "") for node in (unit.xmlelement, *unit.getlanguageNodes())]
        is_fuzzy = unit.xmlelement.get("approved") != "yes" and any(map(_UNFINISHED_STATE.fullmatch, states))
        yield _Unit(dict(zip(languages, (unit.source or "", unit.target or ""), strict=True)), is_fuzzy)


def _po_units(content: bytes) -> Iterator[_Unit]:
    from translate.storage.pypo import pofile

    catalog = pofile.parsestring(content.replace(b"\r\n", b"\n"))  # it loses units if the line ends are mixed
    header = catalog.parseheader()
    languages = _two_languages(header.get("X-Source-Language", "en"), header.get("Language"))
    for unit in catalog.units:
        if unit.isheader() or unit.isobsolete() or not unit.source:
            continue
        # A message with plural forms gives its singular and its plural. Chinese has one translation for both.
        sources, targets = (list(map(str, getattr(text, "strings", [text]))) for text in (unit.source, unit.target))
        for form, text in enumerate(sources):
            target = targets[min(form, len(targets) - 1)]
            yield _Unit(dict(zip(languages, (text, target), strict=True)), unit.isfuzzy())


def _two_languages(source: str | None, target: str | None) -> Sequence[str]:
    """Return two different names for the sides of a bilingual file, which need not state its languages."""
    names = normalize_language(source or "source"), normalize_language(target or "target")
    return names if names[0] != names[1] else ("source", names[1])


def _as_plain_text(store: Any) -> Any:
    """Remove the formatting codes from an XML file. Entities are refused: the parser leaves them out of the text."""
    if (entity := next(store.document.iter(etree.Entity), None)) is not None:
        raise ValueError(f"line {entity.sourceline} has the XML entity {entity.text}. Replace it by its text")
    etree.strip_elements(store.document, *_FORMATTING_CODES, with_tail=False)
    return store


def _format(name: str, extensions: tuple[str, ...], parse: Callable[[bytes], Iterator[_Unit]]) -> Format:
    return Format(name, extensions, Layout.OBJECTS, partial(_read_units, name=name, parse=parse))


TRANSLATION_FORMATS = [
    _format("TMX", (".tmx",), _tmx_units),
    _format("XLIFF", (".xlf", ".xliff", ".sdlxliff", ".mqxliff"), _xliff_units),
    _format("PO", (".po", ".pot"), _po_units),
]
