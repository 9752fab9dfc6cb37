"""Reads JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..cells import JsonNumber
from ..sources.lines import first_bytes, read_lines
from ..sources.source import SPLIT_NAMES, DataCounts, Source, choose_split
from .base import Format, Layout, LocatedObject
from .dataset import name_fields

_MAX_DEPTH = 100  # levels of nesting; SQuAD has eight
_MAX_DOCUMENT_CHARACTERS = 300 * 2**20
_SPLITS = re.compile(rf'\s*\{{\s*"(\w+_)?({"|".join(SPLIT_NAMES)})"\s*:\s*\[', re.IGNORECASE)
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

    if len(texts) == 1 and _SPLITS.match(texts[0]):
        yield from _read_document(source, lines)
    elif is_whole[0] or (expect_lines and is_whole[-1] and not texts[0].startswith("[")):
        yield from source.map_rows(parse_line, lines)
    else:
        yield from _read_document(source, lines)


def _read_document(source: Source, lines: Iterator[tuple[int, str]]) -> Iterator[LocatedObject]:
    """Yield the items of a document. Of an object of splits, a run gets its own split, and any other caller all."""
    document = _parse_document(source, lines)
    parts = {"item": document if isinstance(document, list) else [document]}
    if names := _split_names(document):
        chosen = source.split and choose_split(names, source.split)
        if chosen and len(names) > 1:
            others = ", ".join(name for name in names if name != chosen)
            source.say(f"{chosen!r} is read as the {source.split} split, without {others}")
        parts = {f"{name} item": document[name] for name in ([chosen] if chosen else names)}
    for name, items in parts.items():
        for number, value in enumerate(items, start=1):
            yield f"{source}, {name} {number}", name_fields(value)


def splits_in(source: Source) -> list[str]:
    """Return the names of the splits in a file that is one JSON object of splits. Any other file has none."""
    if not _SPLITS.match(first_bytes(source).decode("utf-8-sig", errors="replace")):
        return []
    try:
        return _split_names(_parse_document(source, read_lines(replace(source, counts=DataCounts()))))
    except TercetError:  # JSON Lines, or a fault that the reader reports
        return []


def _split_names(document: Any) -> list[str]:
    if not isinstance(document, dict) or not choose_split(document, "train"):
        return []
    names = [name for name, value in document.items() if isinstance(value, list)]
    return names if all(name in names for name in document if name.lower() in SPLIT_NAMES) else []


def _parse_document(source: Source, lines: Iterator[tuple[int, str]]) -> Any:
    texts = []
    size = 0
    previous_number = 1
    for number, line in lines:
        texts.append("\n" * (number - previous_number) + line)  # blank lines return, so errors name the right line
        size += len(texts[-1])
        previous_number = number
        if size > _MAX_DOCUMENT_CHARACTERS:
            raise TercetError(f"{source} is one JSON document of more than the limit, 300 MB. Save it as JSON Lines.")
    return parse_json("".join(texts), source, 1)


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
