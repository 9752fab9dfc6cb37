"""Reads source and target texts, from two aligned files or from two columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import TercetError
from ..notices import Tally, notify
from .lines import extension, read_lines
from .rows import TABLE_EXTENSIONS, Row, first_and_all, json_row, read_rows

_SOURCES = ("source", "src", "input", "document", "article", "dialogue", "content", "text", "原文")
_SUMMARIES = ("summary", "highlights", "摘要")
_TARGETS = ("target", "tgt", "trg", "output", "translation", "译文", *_SUMMARIES)
_LANGUAGES = (
    *("en", "zh", "de", "fr", "es", "ru", "ja", "ko", "pt", "it", "ar", "cn", "eng", "cmn", "deu", "fra"),
    *("english", "chinese", "german", "french", "spanish", "russian", "japanese", "korean", "英文", "中文"),
)


class Pair(NamedTuple):
    source: str
    target: str


def read_pairs(path: str, target_path: str | None, columns: Sequence[str], tally: Tally) -> list[Pair]:
    pairs = []
    for source, target in _aligned(path, target_path) if target_path else _columns(path, columns):
        if source.strip() and target.strip():
            pairs.append(Pair(source.strip(), target.strip()))
        elif source.strip() or target.strip():
            tally.skipped["pairs with one side empty"] += 1
    return pairs


def holds_summaries(path: str, columns: Sequence[str] | None) -> bool:
    """Whether the name of the target's column says so."""
    return extension(path) in TABLE_EXTENSIONS and _table(path, columns or [])[1] in _SUMMARIES


def _aligned(path: str, target_path: str) -> Iterator[tuple[str, str]]:
    sources, targets = ([line for _, line in read_lines(name)] for name in (path, target_path))
    shared = min(len(sources), len(targets))
    if any(map(str.strip, sources[shared:] + targets[shared:])):
        raise TercetError(
            f"Aligned files must have as many lines: {path} has {len(sources)} and {target_path} has {len(targets)}."
        )
    return zip(sources, targets, strict=False)


def _columns(path: str, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    source, target, rows = _table(path, columns)
    notify(f"{path}: column {source} is the source and column {target} the target.")
    return ((row.text(source), row.text(target)) for row in rows)


def _table(path: str, columns: Sequence[str]) -> tuple[str, str, Iterator[Row]]:
    """The source's column, the target's, and the rows."""
    names = (*_SOURCES, *_TARGETS, *_LANGUAGES, *columns)
    first, rows = first_and_all(map(_unnested, read_rows(path, names)), path)
    source, target = first.choose(columns) if len(columns) == 2 else _default_columns(first, columns)
    return source, target, rows


def _unnested(row: Row) -> Row:
    """The Hub keeps pairs as {"translation": {"en": …, "zh": …}}."""
    nested = row.cells.get("translation")
    return json_row(row.where, nested) if isinstance(nested, dict) else row


def _default_columns(row: Row, given: Sequence[str]) -> list[str]:
    if given:
        raise TercetError(f"--columns must name a source and a target, not {','.join(given)}.")
    if (source := row.find(_SOURCES)) and (target := row.find(_TARGETS)):
        return [source, target]
    languages = [name for name in row.cells if name in _LANGUAGES]
    texts = [
        name for name, cell in row.cells.items() if isinstance(cell, str) and name not in ("id", "idx", "index", "")
    ]
    if len(texts) < 2 and "1" not in row.cells:
        raise TercetError(f"{row.where}: expected a source and a target, but there is only: {', '.join(row.cells)}.")
    if len(texts) < 2:
        raise TercetError(
            f"{row.where}: expected a source and a target, with a TAB between them. "
            "For two aligned files, give the second as --train_target_file or --validation_target_file."
        )
    return (languages if len(languages) > 1 else texts)[:2]
