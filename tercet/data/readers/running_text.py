"""Reads running text, from plain files or from the text column of a table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ...tokenization.boundaries import bounded_pieces
from ..sources.lines import read_lines
from ..sources.source import Source
from ..tables.columns import Column, Kind
from ..tables.fields import rows_to_learn
from ..tables.roles import GOOD_FIT, POOR_FIT, TEXT_HINTS, Role, announce_roles, ask, choose_roles, earlier_columns
from ..tables.table import Row, Table, has_columns, open_table, with_named_columns

DOCUMENT_COLUMNS = ("text", "content", "sentence", "document", "body", "text_a", "review", "文本", "内容", "paragraphs")
_DIALOGUE_ADVICE = "For a chat model, pass --dialogues, and name the questions and the answers with --columns."
_MAX_PARAGRAPH_CHARACTERS = 10_000
_MIN_PASSAGE_CHARACTERS = 80
_MAX_PASSAGE_CHARACTERS = 2000
_MAX_PATHS = 30  # that are searched for text
_MIN_PASSAGES = 50  # a short file gets short passages, so that a validation split can be taken from it


class _RunningText(Role):
    """Asks for a column of sentences, or of lists of paragraphs. A column of titles or names fits less well."""

    def fit(self, column: Column) -> float:
        if _holds_paragraphs(column):
            paragraphs = [item for cell in column.cells if _is_strings(cell) for item in cell]
            return GOOD_FIT if Column(column.name, column.number, paragraphs).has_sentences else POOR_FIT
        if column.kind is Kind.TEXT and not column.has_sentences and not self.is_named(column):
            return (GOOD_FIT + POOR_FIT) / 2
        return super().fit(column)


_RUNNING_TEXT = _RunningText("text", DOCUMENT_COLUMNS, hints=TEXT_HINTS, ranked=True)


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
    table = open_table(source)
    names = table.resolve(source.columns) if table.columns else []
    cells = (row.get(name) for row in table.rows for name in names or row.cells)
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
    table = open_table(source, (*DOCUMENT_COLUMNS, "id", "label", "title"))
    if not table.columns:
        return
    columns = table.resolve(source.columns) if source.columns else [_choose_text_column(table)]
    announce_roles(table, dict.fromkeys(columns, "text"))
    lists = {name for name in columns if _holds_paragraphs(table.column(name))}

    def text_of(row: Row, name: str) -> str:
        return "\n".join(row.cells[name]) if name in lists and _is_strings(row.get(name)) else row.text(name)

    rows = rows_to_learn(table, columns)
    for text in source.map_rows(lambda row: "\n".join(text_of(row, name) for name in columns), rows):
        if text.strip():
            yield text
        else:
            source.counts.skipped["rows without text"] += 1


def _choose_text_column(table: Table) -> str:
    """Return the column of the text. One without a usual name is no safe choice if more text lies inside another."""
    if len(table.columns) == 1 and table.columns[0].kind is not Kind.NESTED:
        return table.columns[0].name
    chosen = table.column(choose_roles(table, [_RUNNING_TEXT], advice=_DIALOGUE_ADVICE)["text"])
    if _RUNNING_TEXT.is_named(chosen) or earlier_columns(table.source, ("text",)):
        return chosen.name
    whole = with_named_columns(replace(table, rows=iter(table.sample)), table.inner_paths()[:_MAX_PATHS])
    inner = [whole.column(name) for name in whole.made_from]
    longer = [one for one in inner if _size(one) > _size(chosen) and _RUNNING_TEXT.fit(one) == GOOD_FIT]
    if longer:
        choices = ([column.name] for column in (*sorted(longer, key=_size, reverse=True)[:3], chosen))
        raise ask(table, [_RUNNING_TEXT], f"there is more text in {longer[0].name} than in {chosen.name}", choices)
    return chosen.name


def _size(column: Column) -> int:
    return sum(map(len, column.values))


def _holds_paragraphs(column: Column) -> bool:
    return sum(map(_is_strings, column.cells)) > len(column.values) / 2


def _is_strings(cell: object) -> bool:
    return isinstance(cell, list) and all(isinstance(item, str) for item in cell)
