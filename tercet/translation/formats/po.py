"""Fills the empty translations of a gettext catalogue, and marks them as fuzzy. Existing translations stay."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from translate.storage.pypo import pofile, quoteforpo

from . import messages
from .catalogue import Catalogue, Filled, mention_changed_sources
from .job import Job
from .passages import LINE_END, BrokenDocument, Change, LineNumbers, Span, limit_pieces, line_end_of, replace_spans

_CHARSET = re.compile(r'"Content-Type:[^"]*?charset=(?P<name>[\w-]+)', re.IGNORECASE)
_LINE_START = r"(?<![^\r\n])[ \t]*"
_STRINGS = r'"(?:[^"\\\r\n]|\\.)*+"(?:\s*"(?:[^"\\\r\n]|\\.)*+")*'
_MSGSTR = re.compile(rf"{_LINE_START}(?P<keyword>msgstr(?P<form>\[\d+\])?)\s*(?P<strings>{_STRINGS})")
_MSGID = re.compile(rf"{_LINE_START}msg(?:ctxt|id)")
_FLAGS = re.compile(rf"{_LINE_START}#,")
_AFTER_FLAGS = re.compile(rf"{_LINE_START}(?:#\||msgctxt|msgid)")
_OBSOLETE = re.compile(
    rf"(?:{_LINE_START}#~(?![ \t]*msgstr)[^\r\n]*[\r\n]+)*+(?:{_LINE_START}#~[ \t]*(?:msgstr|\")[^\r\n]*[\r\n]*)*"
)
_OBSOLETE_MARK = re.compile(rf"{_LINE_START}#~(?P<bar>\|)?[ \t]*")
_FORMAT_FLAGS = {
    **dict.fromkeys(("c-format", "objc-format", "php-format", "python-format"), messages.PRINTF),
    **dict.fromkeys(("csharp-format", "python-brace-format"), messages.BRACES),
}

_Key = tuple[str, str]  # the context and the msgid, by which gettext finds a message


@dataclass(frozen=True)
class _Entry:
    key: _Key
    sources: list[str]  # the singular, and the plural if there is one
    targets: list[str]
    flags: list[str]
    start: int  # of the comments
    message_start: int  # of the msgctxt or the msgid
    targets_start: int  # of the first msgstr
    spans: list[Span]  # of each target's quoted strings

    @property
    def end(self) -> int:
        return self.spans[-1][1]

    def source_of(self, form: int) -> str:
        """Return the source of a plural form. A language with one form gets the plural, which has the number."""
        return self.sources[0 if form == 0 and len(self.targets) > 1 else -1]

    def untranslated(self) -> list[str]:
        """Return each source that an empty form needs, once."""
        return list(dict.fromkeys(self.source_of(form) for form, text in enumerate(self.targets) if not text))


class PoCatalogue(Catalogue):
    charset = _CHARSET
    max_bytes = 20 * 2**20  # the parser holds many copies of each message

    def __init__(self, text: str) -> None:
        super().__init__(text)
        limit_pieces(text, messages.MARKS, "lines and marks")
        self.line_end = line_end_of(text)
        self.entries, header = _parse(text)
        language = header.get("Language", "")
        self.is_in_source_language = language.partition("_")[0] == header.get("X-Source-Language", "en")[:2]
        self.language = None if self.is_in_source_language else language
        forms = re.search(r"nplurals\s*=\s*([1-9])\b", header.get("Plural-Forms", ""))
        self.plural_forms = int(forms[1]) if forms else None

    def fill(self, earlier: Self | None, job: Job) -> Filled:
        if earlier:
            return PoCatalogue(earlier._with_entries_of(self)).fill(None, job)
        lines = LineNumbers(self.text)
        sources = []
        for entry in self.entries:
            location = lines.location(entry.spans[0][0])
            format_string = next((_FORMAT_FLAGS[flag] for flag in entry.flags if flag in _FORMAT_FLAGS), None)
            sources += [(text, messages.find_passages(text, location, format_string)) for text in entry.untranslated()]
        translations = iter(job.rewrite(sources))

        changes: list[Change] = []
        filled = 0
        for entry in self.entries:
            own = {source: next(translations) for source in entry.untranslated()}
            if not own or (not any(entry.targets) and list(own) == list(own.values())):
                continue  # gettext shows the source for an empty translation
            filled += 1
            changes += self._fuzzy_flag(entry)
            for form, span in enumerate(entry.spans):
                if not entry.targets[form]:
                    changes.append((span, self.line_end.join(quoteforpo(own[entry.source_of(form)])) or '""'))
        declared = _CHARSET.search(self.text)
        if filled and declared and declared["name"] == "CHARSET":  # a template leaves the name open
            changes.append((declared.span("name"), "UTF-8"))
        kept = [entry.targets[0] for entry in self.entries if all(entry.targets)]
        return Filled(replace_spans(self.text, changes), kept, filled)

    def _fuzzy_flag(self, entry: _Entry) -> Iterator[Change]:
        if "fuzzy" in entry.flags:
            return
        if flags := list(_FLAGS.finditer(self.text, entry.start, entry.message_start)):
            yield flags[-1].span(), "#, fuzzy,"  # gettext reads only the last line of flags
        elif following := _AFTER_FLAGS.search(self.text, entry.start):
            yield (following.start(), following.start()), f"#, fuzzy{self.line_end}"

    def _with_entries_of(self, source: "PoCatalogue") -> str:
        """Return this catalogue's text with the entries of `source` that it lacks."""
        own = PoCatalogue(self._with_obsolete_restored({entry.key for entry in source.entries}))
        entries = {entry.key: entry for entry in own.entries}
        changes: list[Change] = []
        added: dict[_Key, str] = {}
        changed_sources = []
        for entry in source.entries:
            is_translated = any(entry.targets) and not source.is_in_source_language
            message = source.text[entry.message_start : entry.end if is_translated else entry.targets_start]
            message = message if is_translated else message + self._empty_targets(entry)
            if (old := entries.pop(entry.key, None)) is None:
                added.setdefault(entry.key, source.text[entry.start : entry.message_start] + message)
                continue
            added[entry.key] = ""
            if any(old.targets):
                changed_sources += [repr(entry.key[1])] if old.sources != entry.sources else []
            elif is_translated or old.sources != entry.sources:
                changes.append(((old.message_start, old.end), LINE_END.sub(self.line_end, message)))
                changes += own._fuzzy_flag(old) if "fuzzy" in entry.flags else ()
        mention_changed_sources(changed_sources)
        text = replace_spans(own.text, changes)
        if new_entries := "".join(f"\n{entry}\n" for entry in added.values() if entry):
            text += LINE_END.sub(self.line_end, new_entries if text.endswith(("\r", "\n")) else f"\n{new_entries}")
        return text

    def _empty_targets(self, entry: _Entry) -> str:
        """Return the msgstr lines of a new entry, with as many plural forms as this catalogue's language has."""
        if len(entry.sources) == 1:
            return 'msgstr ""'
        return "\n".join(f'msgstr[{form}] ""' for form in range(self.plural_forms or len(entry.targets)))

    def _with_obsolete_restored(self, keys: set[_Key]) -> str:
        """Bring back the obsolete entries that have one of `keys`. msgfmt refuses a message that is there twice."""
        missing = keys - {entry.key for entry in self.entries}

        def restored(obsolete: re.Match[str]) -> str:
            text = _OBSOLETE_MARK.sub(lambda mark: "#| " if mark["bar"] else "", obsolete[0])
            return text if text and any(entry.key in missing for entry in _parse(text)[0]) else obsolete[0]

        return _OBSOLETE.sub(restored, self.text) if missing and "#~" in self.text else self.text


translate_file = PoCatalogue.translate_file


def _parse(text: str) -> tuple[list[_Entry], dict[str, str]]:
    """Return the entries as translate-toolkit reads them, with their places in the text, and the header."""
    as_utf8 = _CHARSET.sub('"Content-Type: text/plain; charset=UTF-8', LINE_END.sub("\n", text), count=1)
    try:
        parsed = pofile.parsestring(as_utf8.encode())
    except ValueError as error:
        raise BrokenDocument(f"this is not a PO catalogue: {str(error)[:200].strip()}") from error
    units = [unit for unit in parsed.units if unit.msgid and not unit.isobsolete()]
    places: list[list[re.Match[str]]] = []
    for msgstr in _MSGSTR.finditer(text):
        if msgstr["form"] in (None, "[0]") or not places:
            places.append([])
        places[-1].append(msgstr)
    broken = BrokenDocument("this is not a PO catalogue: an entry lacks its msgid or msgstr. Check it with msgfmt.")
    if len(places) != len(units):
        raise broken

    entries = []
    previous_end = 0
    for unit, msgstrs in zip(units, places, strict=True):
        if (msgid := _MSGID.search(text, previous_end, msgstrs[0].start())) is None:
            raise broken
        start = _comments_start(text, previous_end, msgid.start())
        previous_end = msgstrs[-1].end()
        if unit.isheader():
            continue
        sources = _forms(unit.source)
        entries.append(
            _Entry(
                key=(unit.getcontext(), sources[0]),
                sources=sources,
                targets=(_forms(unit.target) + [""] * len(msgstrs))[: len(msgstrs)],
                flags=re.findall(r"[\w-]+", " ".join(unit.typecomments)),
                start=start,
                message_start=msgid.start(),
                targets_start=msgstrs[0].start("keyword"),
                spans=[msgstr.span("strings") for msgstr in msgstrs],
            )
        )
    return entries, parsed.parseheader()


def _comments_start(text: str, previous_end: int, message_start: int) -> int:
    """Return where an entry's comments begin: after the previous entry, and after any obsolete ones between."""
    start = None
    for line in re.compile(rf"{_LINE_START}#(~?)").finditer(text, previous_end, message_start):
        if line[1]:
            start = None
        elif start is None:
            start = line.start()
    return message_start if start is None else start


def _forms(text: object) -> list[str]:
    return [str(form) for form in getattr(text, "strings", [text or ""])]
