"""Reads source and target texts, from two aligned files or from two columns."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from ...data.formats.rows import Row, has_columns, object_row, peek_rows, read_rows
from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...errors import TercetError

_SOURCE_COLUMNS = ("source", "src", "input", "document", "article", "dialogue", "content", "text", "原文")
_SUMMARY_COLUMNS = ("summary", "highlights", "摘要")
_TARGET_COLUMNS = ("target", "tgt", "trg", "output", "translation", "译文", *_SUMMARY_COLUMNS)
_LANGUAGE_COLUMNS = (
    *("en", "zh", "de", "fr", "es", "ru", "ja", "ko", "pt", "it", "ar", "cn", "eng", "cmn", "deu", "fra"),
    *("english", "chinese", "german", "french", "spanish", "russian", "japanese", "korean", "英文", "中文"),
)
_ID_COLUMNS = ("id", "idx", "index", "")


class Pair(NamedTuple):
    source: str
    target: str


def read_pairs(source: Source, targets: Source | None = None) -> Iterator[Pair]:
    """Yield the pairs from two columns of `source`, or from the aligned lines of `source` and `targets`."""
    for text, target in _read_aligned(source, targets) if targets else _read_two_columns(source):
        text = text.strip()
        target = target.strip()
        if text and target:
            yield Pair(text, target)
        elif text or target:
            source.counts.skipped["pairs with one side empty"] += 1


def read_sources(source: Source) -> Iterator[str]:
    """Yield the texts to translate: each line of a plain file, or one column of a table."""
    if not has_columns(source) and not source.columns:
        yield from (line for _, line in read_lines(source))
        return
    first, rows = _first_and_all_rows(source)
    if first is None:
        return
    if source.columns:
        column = first.resolve_columns(source.columns)[0]
    elif len(first.cells) == 1:
        (column,) = first.cells
    else:
        column = first.find_column(_SOURCE_COLUMNS) or _default_columns(first)[0]
    source.say(f"column {column} is the source")
    yield from (row.text(column) for row in rows)


def holds_summaries(source: Source) -> bool:
    """Return whether the name of the target column says that it holds summaries."""
    if not has_columns(source):
        return False
    first, _ = _first_and_all_rows(source)
    return first is not None and _choose_columns(first, source.columns)[1] in _SUMMARY_COLUMNS


def _read_aligned(texts: Source, targets: Source) -> Iterator[tuple[str, str]]:
    """Yield the lines of two files side by side. Blank lines at the end of the longer file are ignored."""
    text_lines = target_lines = 0
    is_uneven = False
    for text, target in zip_longest(read_lines(texts), read_lines(targets)):
        text_lines = text[0] if text else text_lines
        target_lines = target[0] if target else target_lines
        if text and target:
            yield text[1], target[1]
            continue
        _, extra_line = text or target
        shorter_file = targets if text else texts
        if extra_line.strip() and shorter_file.cut_off:
            texts.counts.skipped["lines whose partners were lost with the end of an archive"] += 1
        elif extra_line.strip():
            is_uneven = True
    if is_uneven:
        raise TercetError(
            f"Aligned files must have the same number of lines: {texts} has {text_lines} and {targets} has "
            f"{target_lines}."
        )


def _read_two_columns(source: Source) -> Iterator[tuple[str, str]]:
    first, rows = _first_and_all_rows(source)
    if first is None:
        return iter(())
    source_column, target_column = _choose_columns(first, source.columns)
    source.say(f"column {source_column} is the source and column {target_column} the target")
    return source.map_rows(lambda row: (row.text(source_column), row.text(target_column)), rows)


def _first_and_all_rows(source: Source) -> tuple[Row | None, Iterator[Row]]:
    header_names = (*_SOURCE_COLUMNS, *_TARGET_COLUMNS, *_LANGUAGE_COLUMNS, "id")
    first_rows, rows = peek_rows(source, map(_flatten_translation, read_rows(source, header_names)))
    return first_rows[0] if first_rows else None, rows


def _flatten_translation(row: Row) -> Row:
    """Turn the Hub's layout, {"translation": {"en": …, "zh": …}}, into a column for each language."""
    nested = row.cells.get("translation")
    return object_row(row.where, nested) if isinstance(nested, dict) else row


def _choose_columns(row: Row, given: Sequence[str]) -> list[str]:
    if len(given) not in (0, 2):
        raise TercetError(f"--columns must name a source and a target, not {','.join(given)}.")
    return row.resolve_columns(given) or _default_columns(row)


def _default_columns(row: Row) -> list[str]:
    """Return the source and target columns: by their usual names, by language names, or the first two with text."""
    if (source := row.find_column(_SOURCE_COLUMNS)) and (target := row.find_column(_TARGET_COLUMNS)):
        return [source, target]
    languages = [name for name in row.cells if name in _LANGUAGE_COLUMNS]
    texts = [name for name, cell in row.cells.items() if isinstance(cell, str) and name not in _ID_COLUMNS]
    if len(texts) < 2 and "1" not in row.cells:
        raise TercetError(f"{row.where}: expected a source and a target, but there is only: {', '.join(row.cells)}.")
    if len(texts) < 2:
        raise TercetError(
            f"{row.where}: expected a source and a target, with a TAB between them. "
            "For two aligned files, give the second as --train_target_file or --validation_target_file."
        )
    return languages[:2] if len(languages) > 1 else texts[:2]
