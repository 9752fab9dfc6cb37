"""Reads source and target texts, from two aligned files or from two columns."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from ...data.formats.rows import TABLE_EXTENSIONS, Row, object_row, read_rows, top_rows
from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...errors import TercetError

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


def read_pairs(source: Source, targets: Source | None = None) -> Iterator[Pair]:
    for one, other in _aligned(source, targets) if targets else _columns(source):
        one, other = one.strip(), other.strip()
        if one and other:
            yield Pair(one, other)
        elif one or other:
            source.counts.skipped["pairs with one side empty"] += 1


def read_sources(source: Source) -> Iterator[str]:
    """What there is to translate: each line of a plain file, or one column of a table."""
    if source.extension not in TABLE_EXTENSIONS and not source.columns:
        yield from (line for _, line in read_lines(source))
        return
    top, rows = _rows(source)
    for first in top:
        alone = list(first.cells) if len(first.cells) == 1 else [name] if (name := first.find(_SOURCES)) else None
        column = (first.choose(source.columns) or alone or _default_columns(first, ()))[0]
        source.say(f"column {column} is the source")
        yield from (row.text(column) for row in rows)


def holds_summaries(source: Source) -> bool:
    """Whether the name of the target's column says so."""
    top = _rows(source)[0] if source.extension in TABLE_EXTENSIONS else []
    return any(_chosen(first, source.columns)[1] in _SUMMARIES for first in top)


def _aligned(sources: Source, targets: Source) -> Iterator[tuple[str, str]]:
    """Blank lines at the end of the longer file do not count."""
    counts, uneven = [0, 0], False
    for one, other in zip_longest(read_lines(sources), read_lines(targets)):
        if one and other:
            counts = [one[0], other[0]]
            yield one[1], other[1]
            continue
        counts[one is None], surplus = one or other
        if surplus.strip() and (targets if one else sources).cut_off:
            sources.counts.skipped["lines whose partners were lost with the end of an archive"] += 1
        elif surplus.strip():
            uneven = True
    if uneven:
        raise TercetError(
            f"Aligned files must have as many lines: {sources} has {counts[0]} and {targets} has {counts[1]}."
        )


def _columns(source: Source) -> Iterator[tuple[str, str]]:
    top, rows = _rows(source)
    if not top:
        return iter(())
    one, other = _chosen(top[0], source.columns)
    source.say(f"column {one} is the source and column {other} the target")
    return source.each(lambda row: (row.text(one), row.text(other)), rows)


def _rows(source: Source) -> tuple[list[Row], Iterator[Row]]:
    return top_rows(source, map(_unnested, read_rows(source, (*_SOURCES, *_TARGETS, *_LANGUAGES, "id"))))


def _chosen(row: Row, columns: Sequence[str]) -> list[str]:
    return row.choose(columns) if len(columns) == 2 else _default_columns(row, columns)


def _unnested(row: Row) -> Row:
    """The Hub keeps pairs as {"translation": {"en": …, "zh": …}}."""
    nested = row.cells.get("translation")
    return object_row(row.where, nested) if isinstance(nested, dict) else row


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
