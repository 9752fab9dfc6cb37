"""Reads running text, from plain files or from the text column of a table."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ...errors import TercetError
from ...tokenization.boundaries import bounded_pieces
from ..sources.lines import read_lines
from ..sources.source import Source
from .rows import has_columns, peek_rows, read_rows

_TEXT_COLUMNS = ("text", "content", "sentence", "document", "body", "text_a", "review", "文本", "内容")
_MAX_PARAGRAPH_CHARACTERS = 10_000
_MIN_PASSAGE_CHARACTERS = 80
_MAX_PASSAGE_CHARACTERS = 2000
_MIN_PASSAGES = 50  # a short file gets short passages, so that a validation split can be taken from it


class Paragraph(NamedTuple):
    text: str
    document: int


class Passage(NamedTuple):
    """Holds a stretch of text with all its white space. Joining the passages of a file gives the file."""

    text: str
    ends_document: bool


def read_paragraphs(source: Source, document: int = 0) -> Iterator[Paragraph]:
    """Yield each line as a paragraph. A blank line or the end of a row ends a document.

    The documents are numbered from `document`.
    """
    if _is_table(source):
        lines: Iterator[str] = (line for text in _read_text_column(source) for line in (*text.split("\n"), ""))
    else:
        lines = (line for _, line in read_lines(source))
    for line in lines:
        if line.strip():
            yield from (Paragraph(piece, document) for piece in bounded_pieces(line.strip(), _MAX_PARAGRAPH_CHARACTERS))
        else:
            document += 1


def read_passages(source: Source) -> Iterator[Passage]:
    """Yield the text in passages. Each row of a table is a document, and so is each of several plain files.

    A single plain file does not end a document.
    """
    is_table = _is_table(source)
    texts = _read_text_column(source) if is_table else (line for _, line in read_lines(source, keep_ends=True))
    first_texts = []
    characters = 0
    while characters < _MAX_PASSAGE_CHARACTERS * _MIN_PASSAGES and (text := next(texts, None)) is not None:
        first_texts.append(text)
        characters += len(text)
    passage_size = max(_MIN_PASSAGE_CHARACTERS, min(_MAX_PASSAGE_CHARACTERS, characters // _MIN_PASSAGES))
    pending = ""
    has_text = False
    for text in chain(first_texts, texts):
        pending += text
        has_text = has_text or bool(text.strip())
        if has_text and len(pending) > passage_size:
            *pieces, pending = bounded_pieces(pending, passage_size)
            yield from (Passage(piece, False) for piece in pieces)
        if is_table:
            yield Passage(pending, True)
            pending = ""
    if has_text and not is_table:
        yield Passage(pending, source.one_of_several)


def read_all_texts(source: Source) -> Iterator[str]:
    """Yield the strings of every column, or of `source.columns`. A tokenizer can learn from all of them."""
    if not _is_table(source):
        return (passage.text for passage in read_passages(source))
    cells = (row.cells[name] for row in read_rows(source) for name in row.resolve_columns(source.columns) or row.cells)
    return (text for cell in cells for text in _nested_strings(cell))


def _nested_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested_strings(item)


def _is_table(source: Source) -> bool:
    return bool(source.columns) or has_columns(source)


def _read_text_column(source: Source) -> Iterator[str]:
    first_rows, rows = peek_rows(source, read_rows(source, (*_TEXT_COLUMNS, "id", "label", "title")))
    if not first_rows:
        return
    first = first_rows[0]
    if source.columns:
        columns = first.resolve_columns(source.columns)
    elif named := first.find_column(_TEXT_COLUMNS):
        columns = [named]
    else:
        columns = [name for name, cell in first.cells.items() if isinstance(cell, str)]
        if len(columns) != 1:
            names = ", ".join(first.cells)
            raise TercetError(f"{source}: which of the columns {names} is the text? Say with --columns.")
    source.say(f"the text is in column {' and '.join(columns)}")
    for text in source.map_rows(lambda row: "\n".join(map(row.text, columns)), rows):
        if text.strip():
            yield text
        else:
            source.counts.skipped["rows without text"] += 1
