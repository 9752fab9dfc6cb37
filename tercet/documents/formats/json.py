"""Translates the strings of a JSON catalogue, at any depth. Keys, numbers and layout stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..segments import TranslateSegments
from . import messages
from .passages import BrokenDocument, replace_spans, rewrite

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"(?P<colon>\s*:)?')
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")


class _Members(list[tuple[str, Any]]):
    """Holds an object's keys and values. Unlike a dictionary, it keeps a key that occurs twice."""


def translate_text(text: str, translate: TranslateSegments) -> str:
    try:
        values = list(_strings(json.loads(text, object_pairs_hook=_Members, parse_int=float), "", True))
    except json.JSONDecodeError as error:
        raise BrokenDocument(f"line {error.lineno}: this is not JSON: {error.msg}.") from error
    except RecursionError as error:
        raise BrokenDocument("the JSON is nested too deeply.") from error
    spans = [string.span() for string in _STRING.finditer(text) if not string["colon"]]
    sources = [
        (value, messages.find_passages(value, f"key {key}") if is_text else []) for key, value, is_text in values
    ]
    escapes_letters = text.isascii() and bool(_ESCAPED_LETTER.search(text))
    changed = [
        (span, _quote(translation, escapes_letters))
        for span, (value, _), translation in zip(spans, sources, rewrite(sources, translate), strict=True)
        if translation != value
    ]
    return replace_spans(text, changed)


def _strings(value: Any, path: str, is_text: bool) -> Iterator[tuple[str, str, bool]]:
    """Yield each string in the order of the file: its path, its value, and whether it is for translation."""
    if isinstance(value, str):
        yield path or "(top)", value, is_text
    elif isinstance(value, _Members):
        has_named_placeholders = {"message", "placeholders"} <= {key for key, _ in value}  # in a browser extension
        for key, member in value:
            is_metadata = key.startswith(("@", "$")) or (has_named_placeholders and key == "placeholders")
            yield from _strings(member, f"{path}.{key}" if path else key, is_text and not is_metadata)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, f"{path}[{index}]", is_text)


def _quote(text: str, escapes_letters: bool) -> str:
    quoted = json.dumps(text, ensure_ascii=escapes_letters)
    return quoted.encode(errors="backslashreplace").decode()  # half of a surrogate pair can only be escaped
