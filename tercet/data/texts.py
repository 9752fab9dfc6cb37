"""Reads running text: plain files, or one column of a table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import TercetError
from ..notices import Tally, notify
from ..tokenization.boundaries import bounded_pieces
from .lines import extension, read_lines
from .rows import TABLE_EXTENSIONS, first_and_all, read_rows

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


def read_paragraphs(path: str, columns: Sequence[str], tally: Tally) -> list[Paragraph]:
    """A paragraph is a line. A document ends at a blank line, or with its row."""
    if _is_table(path, columns):
        lines: Iterator[str] = (line for text in _column(path, columns, tally) for line in (*text.split("\n"), ""))
    else:
        lines = (line for _, line in read_lines(path))
    paragraphs, document = [], 0
    for line in lines:
        if line.strip():
            paragraphs += [Paragraph(piece, document) for piece in bounded_pieces(line.strip(), 10_000)]
        else:
            document += 1
    return paragraphs


def read_passages(path: str, columns: Sequence[str], tally: Tally) -> list[Passage]:
    """A plain file is one text without an end. Each row of a table is a document."""
    if table := _is_table(path, columns):
        texts = list(_column(path, columns, tally))
    else:
        texts = ["".join(line for _, line in read_lines(path, keep_ends=True))]
    size = max(80, min(_PASSAGE_CHARACTERS, sum(map(len, texts)) // _FEWEST_PASSAGES))
    passages = []
    for text in filter(str.strip, texts):
        *pieces, last = bounded_pieces(text, size)
        passages += [*(Passage(piece, False) for piece in pieces), Passage(last, table)]
    return passages


def read_all_texts(path: str, columns: Sequence[str]) -> list[str]:
    """For a tokenizer, which can learn from every column."""
    if not _is_table(path, columns):
        return [passage.text for passage in read_passages(path, columns, Tally())]
    rows = read_rows(path, columns)
    return [text for row in rows for name in row.choose(columns) or row.cells for text in _strings(row.cells[name])]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _is_table(path: str, columns: Sequence[str]) -> bool:
    return bool(columns) or extension(path) in TABLE_EXTENSIONS


def _column(path: str, columns: Sequence[str], tally: Tally) -> Iterator[str]:
    first, rows = first_and_all(read_rows(path, (*_TEXTS, "id", "label", "title", *columns)), path)
    candidates = [name for name, cell in first.cells.items() if isinstance(cell, str)]
    chosen = first.choose(columns) or ([named] if (named := first.find(_TEXTS)) else candidates)
    if not chosen or (len(chosen) > 1 and not columns):
        raise TercetError(f"{path}: which of the columns {', '.join(first.cells)} is the text? Say with --columns.")
    notify(f"{path}: the text is in column {' and '.join(chosen)}.")
    for row in rows:
        if (text := "\n".join(map(row.text, chosen))).strip():
            yield text
        else:
            tally.skipped["rows without text"] += 1
