"""Reads JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..cells import JsonNumber
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout, LocatedObject
from .dataset import name_fields

_MAX_DEPTH = 100  # levels of nesting; SQuAD has eight
_MAX_DOCUMENT_CHARACTERS = 300 * 2**20
JSON_DECODER = json.JSONDecoder(parse_float=JsonNumber, parse_constant=JsonNumber)


def _read_json(source: Source, expect_lines: bool) -> Iterator[LocatedObject]:
    """Read the file as JSON Lines if its first line is a whole object, and else as one document.

    With `expect_lines`, a whole object in the second line is enough. So a broken first line can be skipped.
    """
    first, lines = peek(((number, line) for number, line in read_lines(source) if line.strip()), 2)
    if not first:
        return
    texts = [line.strip() for _, line in first]
    is_whole = [text.startswith("{") and text.endswith("}") for text in texts]

    def parse_line(line: tuple[int, str]) -> LocatedObject:
        number, text = line
        return f"{source}, line {number}", parse_json(text, source, number)

    if is_whole[0] or (expect_lines and is_whole[-1] and not texts[0].startswith("[")):
        yield from source.map_rows(parse_line, lines)
    else:
        yield from _read_document(source, lines)


def _read_document(source: Source, lines: Iterator[tuple[int, str]]) -> Iterator[LocatedObject]:
    texts = []
    size = 0
    previous_number = 1
    for number, line in lines:
        texts.append("\n" * (number - previous_number) + line)  # blank lines return, so errors name the right line
        size += len(texts[-1])
        previous_number = number
        if size > _MAX_DOCUMENT_CHARACTERS:
            raise TercetError(f"{source} is one JSON document of more than the limit, 300 MB. Save it as JSON Lines.")
    document = parse_json("".join(texts), source, 1)
    for number, value in enumerate(document if isinstance(document, list) else [document], start=1):
        yield f"{source}, item {number}", name_fields(value)


def parse_json(text: str, source: Source, first_line: int) -> Any:
    """Parse JSON text. A number with a fraction stays a string, so that the text 1.50 does not become 1.5."""
    try:
        value = JSON_DECODER.decode(text)
        if text.count("[") + text.count("{") > _MAX_DEPTH and _depth(value) > _MAX_DEPTH:
            raise RecursionError
        if "\\ud" in text or "\\uD" in text:  # half of a surrogate pair is valid JSON, but is not text
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        raise TercetError(f"{source}, line {first_line + error.lineno - 1}: invalid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise TercetError(f"{source}, line {first_line}: JSON nested deeper than the limit of {_MAX_DEPTH}.") from error
    except ValueError as error:
        raise TercetError(f"{source}, line {first_line}: unreadable JSON ({error}).") from error


def _depth(value: Any) -> int:
    depth = 0
    level = [value]
    while containers := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _recognizes(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', head))


JSON = Format("JSON", (".json",), Layout.OBJECTS, partial(_read_json, expect_lines=False), recognizes=_recognizes)
JSON_LINES = Format("JSON Lines", (".jsonl", ".ndjson"), Layout.OBJECTS, partial(_read_json, expect_lines=True))
