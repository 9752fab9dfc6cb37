"""Translates the strings of a JSON catalogue, at any depth. Keys, numbers and layout stay."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ...utils.logging import logger
from . import messages
from .catalogue import Catalogue, Filled
from .job import Job
from .passages import LINE_END, BrokenDocument, Span, limit_pieces, line_end_of, replace_spans

_MAX_PATH = 200  # characters; each value holds its own path
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*:)?|[\[\]{}]|[^\s,\[\]{}"]+')
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
_INDENTATION = re.compile(r"(?<=[\r\n])[ \t]+")
_LOCALE = re.compile(r'"@@locale"\s*:\s*"(?P<name>[\w-]+)"')  # of Flutter's ARB
_LOCALE_IN_NAME = re.compile(r"(?:^|[_.-])([a-z]{2}(?:_[A-Z][a-z]{3})?(?:_[A-Z]{2})?)$")


@dataclass(eq=False)
class _Value:
    key: str | int  # in the enclosing object or list
    member_start: int  # where the key begins
    start: int
    end: int
    kind: str  # the value's first character
    children: list["_Value"] = field(default_factory=list)  # also both values of a key that occurs twice
    path: str = ""
    text: str = ""  # of a string that is for translation

    def texts(self) -> Iterator["_Value"]:
        """Yield the strings for translation in the order of the file."""
        waiting = [self]
        while waiting:
            value = waiting.pop()
            waiting += reversed(value.children)
            if value.text:
                yield value


class _Copy(NamedTuple):
    """Puts a translated part of the source into the output."""

    place: Span  # in the output
    value: _Value
    start: int  # in the source: that of the value, or of its key
    before: str = ""
    after: str = ""


class JsonCatalogue(Catalogue):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        limit_pieces(text, f",|{messages.MARKS}", "lines, commas and marks")
        try:
            json.loads(text, parse_int=float)
            self.root = _parse(text)
            _find_texts(self.root, text, True)
        except json.JSONDecodeError as error:
            raise BrokenDocument(f"line {error.lineno}: this is not JSON: {error.msg}.") from error
        except RecursionError as error:
            raise BrokenDocument("the JSON is nested too deeply.") from error

    def fill(self, earlier: Self | None, job: Job) -> Filled:
        root = self.root
        if earlier is None or earlier.text == self.text or _is_empty(earlier.root, earlier.text):
            output, kept = self, []
            copies = [_Copy((root.start, root.end), root, root.start)]
        elif earlier.root.kind != root.kind:
            raise BrokenDocument("only one of the two is a JSON object.")
        else:
            output, kept = earlier, [value.text for value in earlier.root.texts()]
            copies = list(_missing(root, earlier.root, earlier.text))

        values = [value for copy in copies for value in copy.value.texts()]
        sources = ((value.text, messages.find_passages(value.text, f"key {value.path}")) for value in values)
        translations = dict(zip(values, job.rewrite(sources), strict=True))
        escapes_letters = output.text.isascii() and bool(_ESCAPED_LETTER.search(output.text))
        layout = _indentation(self.text), _indentation(output.text), line_end_of(output.text)
        changes = []
        for copy in copies:
            strings = [
                ((value.start - copy.start, value.end - copy.start), _quote(translations[value], escapes_letters))
                for value in copy.value.texts()
                if translations[value] != value.text
            ]
            part = replace_spans(self.text[copy.start : copy.value.end], strings)
            part = part if output is self else _in_layout(part, *layout)
            changes.append((copy.place, copy.before + part + copy.after))
        return Filled(self._with_locale(replace_spans(output.text, changes), job.target.stem), kept, len(values))

    def _with_locale(self, text: str, file_name: str) -> str:
        """Give an ARB file the locale in its name, as Flutter requires, if it still has the locale of the source."""
        own, copied, named = _LOCALE.search(text), _LOCALE.search(self.text), _LOCALE_IN_NAME.search(file_name)
        if own and copied and named and own["name"] == copied["name"]:
            return replace_spans(text, [(own.span("name"), named[1])])
        return text


translate_file = JsonCatalogue.translate_file


def _parse(text: str) -> _Value:
    """Return the values of a valid JSON text with their places, which the `json` module does not give."""
    open_values = [_Value("", 0, 0, 0, "[")]
    key = None
    for token in _TOKEN.finditer(text):
        if token["colon"]:
            key = token
        elif token[0] in ("]", "}"):
            open_values.pop().end = token.end()
        else:
            siblings = open_values[-1].children
            name = json.loads(key["string"]) if key else len(siblings)
            siblings.append(_Value(name, (key or token).start(), *token.span(), token[0][0]))
            key = None
            if token[0] in ("[", "{"):
                open_values.append(siblings[-1])
    return open_values[0].children[0]


def _find_texts(value: _Value, text: str, is_text: bool) -> None:
    """Give each value its path, and each string for translation its text."""
    if value.kind == '"' and is_text:
        value.text = json.loads(text[value.start : value.end])
        value.path = value.path or "(top)"
    has_named_placeholders = {"message", "placeholders"} <= {child.key for child in value.children}  # in an extension
    for child in value.children:
        key = child.key
        child.path = f"{value.path}[{key}]" if isinstance(key, int) else f"{value.path}.{key}".removeprefix(".")
        child.path = child.path[-_MAX_PATH:]
        is_metadata = str(key).startswith(("@", "$")) or (has_named_placeholders and key == "placeholders")
        _find_texts(child, text, is_text and not is_metadata)


def _is_empty(value: _Value, text: str) -> bool:
    return not value.children and (value.kind in "[{" or text[value.start : value.end] in ('""', "null"))


def _missing(source: _Value, earlier: _Value, earlier_text: str) -> Iterator[_Copy]:
    """Yield what `earlier` lacks of `source`. A new member follows the one that it follows in the source."""
    if _is_empty(earlier, earlier_text):
        if any(source.texts()):
            yield _Copy((earlier.start, earlier.end), source, source.start)
        return
    if source.kind != earlier.kind or not source.children:
        if source.children and any(source.texts()):
            logger.warning(f"key {source.path}: the output has another kind of value there, which is kept.")
        return
    members = {child.key: child for child in earlier.children}
    wanted = {child.key: child for child in source.children}  # programs read the last value of a repeated key
    first = earlier.children[0]
    separator = "," + (earlier_text[earlier.start + 1 : first.member_start] or " ")
    previous = None
    for key, child in wanted.items():
        described = key[1:] if isinstance(key, str) and key.startswith("@") else None
        if key in members:
            previous = members[key]
            yield from _missing(child, previous, earlier_text)
        elif described is not None and (described in members or described not in wanted):
            continue  # ARB's notes come only with a new message
        elif previous:
            yield _Copy((previous.end, previous.end), child, child.member_start, before=separator)
        else:
            yield _Copy((first.member_start, first.member_start), child, child.member_start, after=separator)


def _indentation(text: str) -> str:
    return found[0] if (found := _INDENTATION.search(text)) else ""


def _in_layout(part: str, own_indentation: str, indentation: str, line_end: str) -> str:
    """Give a part of the source the indentation and the line ends of the output."""
    part = _INDENTATION.sub(lambda found: found[0].replace(own_indentation, indentation), part)
    return LINE_END.sub(line_end, part)


def _quote(text: str, escapes_letters: bool) -> str:
    quoted = json.dumps(text, ensure_ascii=escapes_letters)
    return quoted.encode(errors="backslashreplace").decode()  # half of a surrogate pair can only be escaped
