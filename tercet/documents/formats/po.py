"""Fills the empty translations of a gettext catalogue. Entries that have a translation stay as they are."""

import re
from typing import Any

from translate.storage.pypo import pofile, quoteforpo

from ..segments import TranslateSegments
from . import messages
from .passages import LINE_END, BrokenDocument, LineNumbers, Passage, Span, replace_spans, rewrite

CHARSET = re.compile(r'"Content-Type:[^"]*?charset=(?P<name>[\w-]+)', re.IGNORECASE)

_STRINGS = r'"(?:[^"\\\r\n]|\\.)*+"(?:\s*"(?:[^"\\\r\n]|\\.)*+")*'
_MSGSTR = re.compile(rf"(?<![^\r\n])[ \t]*msgstr(?P<form>\[\d+\])?\s*(?P<strings>{_STRINGS})")
_FORMAT_FLAGS = {
    **dict.fromkeys(("c-format", "objc-format", "php-format", "python-format"), messages.PRINTF),
    **dict.fromkeys(("csharp-format", "python-brace-format"), messages.BRACES),
}


def translate_text(text: str, translate: TranslateSegments) -> str:
    lines = LineNumbers(text)
    entries = [(unit, spans) for unit, spans in _entries(text) if not unit.isheader() and not any(_forms(unit.target))]
    sources: list[tuple[str, list[Passage]]] = []
    for unit, spans in entries:
        flags = re.findall(r"[\w-]+", " ".join(unit.typecomments))
        format_string = next((_FORMAT_FLAGS[flag] for flag in flags if flag in _FORMAT_FLAGS), None)
        location = lines.location(spans[0][0])
        sources += [(form, messages.find_passages(form, location, format_string)) for form in _forms(unit.source)]

    translations = iter(rewrite(sources, translate))
    line_end = found[0] if (found := LINE_END.search(text)) else "\n"
    filled: list[tuple[Span, str]] = []
    for unit, spans in entries:
        forms = [next(translations) for _ in _forms(unit.source)]
        if forms == _forms(unit.source):
            continue  # gettext shows the source for an empty translation
        # A language with one form, such as Chinese, gets the plural, which has the number's placeholder.
        targets = [forms[0], *[forms[-1]] * (len(spans) - 1)] if len(spans) > 1 else [forms[-1]]
        filled += [(span, line_end.join(quoteforpo(target))) for span, target in zip(spans, targets, strict=True)]

    translated = replace_spans(text, filled)
    declared = CHARSET.search(translated)
    if filled and declared and declared["name"] == "CHARSET":  # a template leaves the name open
        return replace_spans(translated, [(declared.span("name"), "UTF-8")])
    return translated


def _entries(text: str) -> list[tuple[Any, list[Span]]]:
    """Return each entry as translate-toolkit reads it, with the places of its msgstr strings."""
    as_utf8 = CHARSET.sub('"Content-Type: text/plain; charset=UTF-8', LINE_END.sub("\n", text), count=1)
    try:
        units = [unit for unit in pofile.parsestring(as_utf8.encode()).units if unit.msgid and not unit.isobsolete()]
    except ValueError as error:
        raise BrokenDocument(f"this is not a PO catalogue: {str(error)[:200].strip()}") from error
    places: list[list[Span]] = []
    for msgstr in _MSGSTR.finditer(text):
        if msgstr["form"] in (None, "[0]") or not places:
            places.append([])
        places[-1].append(msgstr.span("strings"))
    if len(places) != len(units):
        raise BrokenDocument("this is not a PO catalogue: an entry lacks its msgid or msgstr. Check it with msgfmt.")
    return list(zip(units, places, strict=True))


def _forms(text: Any) -> list[str]:
    return [str(form) for form in getattr(text, "strings", [text or ""])]
