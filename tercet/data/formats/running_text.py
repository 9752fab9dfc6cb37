"""Reads running text: plain files, or one column of a table."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ...errors import TercetError
from ...tokenization.boundaries import bounded_pieces
from ..sources.lines import read_lines
from ..sources.source import Source
from .rows import TABLE_EXTENSIONS, read_rows, top_rows

_TEXTS = ("text", "content", "sentence", "document", "body", "text_a", "review", "文本", "内容")
_PASSAGE_CHARACTERS = 2000
_FEWEST_PASSAGES = 50  # so that a validation split can be taken from a short file


class Paragraph(NamedTuple):
    text: str
    document: int


class Passage(NamedTuple):
    """A stretch of text with all its white space. The passages of a file add up to the file."""

    text: str
    ends_document: bool


def read_paragraphs(source: Source, document: int = 0) -> Iterator[Paragraph]:
    """A paragraph is a line. A document ends at a blank line, or with its row. They are numbered from `document`."""
    if _is_table(source):
        lines: Iterator[str] = (line for text in _column(source) for line in (*text.split("\n"), ""))
    else:
        lines = (line for _, line in read_lines(source))
    for line in lines:
        if line.strip():
            yield from (Paragraph(piece, document) for piece in bounded_pieces(line.strip(), 10_000))
        else:
            document += 1


def read_passages(source: Source) -> Iterator[Passage]:
    """Each row of a table is a document, and so is each of several plain files. A single file has no end."""
    table = _is_table(source)
    parts = _column(source) if table else (line for _, line in read_lines(source, keep_ends=True))
    start, length = [], 0
    while length < _PASSAGE_CHARACTERS * _FEWEST_PASSAGES and (part := next(parts, None)) is not None:
        start.append(part)
        length += len(part)
    size, rest, written = max(80, min(_PASSAGE_CHARACTERS, length // _FEWEST_PASSAGES)), "", False
    for part in chain(start, parts):
        rest += part
        written = written or bool(part.strip())
        if written and len(rest) > size:
            *pieces, rest = bounded_pieces(rest, size)
            yield from (Passage(piece, False) for piece in pieces)
        if table:
            yield Passage(rest, True)
            rest = ""
    if written and not table:
        yield Passage(rest, source.one_of_several)


def read_all_texts(source: Source) -> Iterator[str]:
    """For a tokenizer, which can learn from every column."""
    if not _is_table(source):
        return (passage.text for passage in read_passages(source))
    chosen = (row.cells[name] for row in read_rows(source) for name in row.choose(source.columns) or row.cells)
    return (text for cell in chosen for text in _strings(cell))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _is_table(source: Source) -> bool:
    return bool(source.columns) or source.extension in TABLE_EXTENSIONS


def _column(source: Source) -> Iterator[str]:
    top, rows = top_rows(source, read_rows(source, (*_TEXTS, "id", "label", "title")))
    if not top:
        return
    candidates = [name for name, cell in top[0].cells.items() if isinstance(cell, str)]
    chosen = top[0].choose(source.columns) or ([named] if (named := top[0].find(_TEXTS)) else candidates)
    if not chosen or (len(chosen) > 1 and not source.columns):
        raise TercetError(f"{source}: which of the columns {', '.join(top[0].cells)} is the text? Say with --columns.")
    source.say(f"the text is in column {' and '.join(chosen)}")
    for text in source.each(lambda row: "\n".join(map(row.text, chosen)), rows):
        if text.strip():
            yield text
        else:
            source.counts.skipped["rows without text"] += 1
