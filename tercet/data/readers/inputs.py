"""Reads the inputs of a trained model: every row as it was, with the texts that the model gets from it.

Labels and tags in the file are ignored.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

from ...utils.iteration import peek
from ..formats.conll import CONLL, CONLLU
from ..formats.csv import SAMPLE_LINES, choose_delimiter
from ..formats.json import parse_json
from ..formats.registry import find_format
from ..sources.lines import read_lines
from ..sources.source import STANDARD_INPUT, Source
from ..tables.header import find_header
from ..tables.roles import (
    LABELLED_TEXT_HEADER,
    ask,
    assign_roles,
    find_text_columns,
    text_roles,
)
from ..tables.table import SAMPLE_ROWS, Row, Table, as_table, has_columns, holds_objects, object_row, open_table
from .layouts import lift_data
from .tokens import has_tag_column, join_sentences, join_tokens, read_token_rows

_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


class InputRow(NamedTuple):
    cells: Sequence[Any] | Mapping[Any, Any]  # as they were: in the order of `Inputs.names`, or under their own names
    texts: Sequence[str]

    @property
    def is_empty(self) -> bool:
        """Whether a text is missing, so that the row's result is empty too."""
        return not (self.texts and all(map(str.strip, self.texts)))


class Inputs(NamedTuple):
    names: Sequence[str]  # the columns' names, as they are written. Objects name their own fields.
    rows: Iterator[InputRow]
    table_source: Source | None = None  # where the rows come from, if they come from a table


def is_typed(source: Source) -> bool:
    """Return whether someone types the lines, and waits for the answer to each."""
    return source.name == STANDARD_INPUT and sys.stdin.isatty()


def table_inputs(table: Table, texts_of: Callable[[Row], Sequence[str]]) -> Inputs:
    """Return the rows of a table that was opened with `every_row`."""
    return Inputs(table.header or (), (InputRow(row.original, texts_of(row)) for row in table.rows), table.source)


def line_inputs(lines: Iterator[str], texts_of: Callable[[str], Sequence[str]]) -> Inputs:
    return Inputs(["text"], (InputRow([line], texts_of(line)) for line in lines))


def texts_in(row: Row, columns: Sequence[str]) -> list[str]:
    """Return the texts in these columns. A field that an object lacks is empty."""
    return [row.text(name) if name in row.cells else "" for name in columns]


def open_input(
    source: Source, usual_names: Collection[str], reshape: Callable[[Row], Row] | None = None, tabs: bool = True
) -> Table | Iterator[str]:
    """Open a source as a table with all its rows or, if it has no columns, as lines of text.

    Plain text and pipes have no extension that could show a table. They are read as a table if an option for tables is
    given, or if the lines are JSON objects. With `tabs`, they are also a table if every line has TABs between cells.
    """
    if has_columns(source) or source.columns or source.delimiter or source.header:
        return open_table(source, usual_names, reshape, every_row=True)
    sample, lines = peek(read_lines(source), 0 if is_typed(source) else SAMPLE_ROWS)
    filled = [(number, line) for number, line in sample if line.strip()]
    rows: Iterator[Any]
    if filled and _JSON_OBJECT.fullmatch(filled[0][1]):
        rows = (parse_json(line, source, number) if _JSON_OBJECT.fullmatch(line) else line for number, line in lines)
    elif tabs and all("\t" in line for _, line in filled) and any("\t" in line.strip() for _, line in filled):
        if os.path.isfile(source.name):
            return open_table(source, usual_names, reshape, every_row=True)
        rows = _split_piped_lines(source, filled, lines, usual_names)
    elif source.model_columns and os.path.isfile(source.name) and _is_misnamed_csv(source, filled):
        return open_table(source, usual_names, reshape, every_row=True)
    else:
        return (line for _, line in lines)
    return open_table(replace(source, name=str(source), objects=lambda: rows), usual_names, reshape, every_row=True)


def _is_misnamed_csv(source: Source, top: list[tuple[int, str]]) -> bool:
    """Return whether plain lines are a table like the one that the model was trained on."""
    lines = [line for _, line in top[:SAMPLE_LINES]]
    delimiter = choose_delimiter(lines, "\t")
    if delimiter == "\t":
        return False
    cells = [cell.strip('" ').lower() for cell in lines[0].split(delimiter)]
    names = {column["name"] for column in source.model_columns if column["role"]}
    return len(cells) == len(source.model_columns) if all(map(str.isdecimal, names)) else not names.isdisjoint(cells)


def _split_piped_lines(
    source: Source, top: list[tuple[int, str]], lines: Iterator[tuple[int, str]], usual_names: Collection[str]
) -> Iterator[dict[str, str]]:
    """Yield the rows below the header, if there is one. A pipe that has been looked at cannot be opened again."""
    index = find_header(source, [(number, line.split("\t")) for number, line in top], usual_names)
    header_number, header = (0, []) if index is None else (top[index][0], top[index][1].split("\t"))
    names = [name if name not in header[:column] else str(column + 1) for column, name in enumerate(header)]
    for number, line in lines:
        if number > header_number:
            yield dict(zip(chain(names, map(str, count(len(names) + 1))), line.split("\t"), strict=False))


def read_unlabelled(source: Source, pairs: bool | None) -> Iterator[list[str]]:
    """Yield the one or two texts of each row, sentence or line. A blank row gives empty texts."""
    return (list(row.texts) for row in read_text_inputs(source, pairs).rows)


def read_text_inputs(source: Source, pairs: bool | None) -> Inputs:
    """Return every row, sentence or line with its texts.

    Args:
        source: A table, objects, a CoNLL file or plain lines.
        pairs: Whether the model reads two texts at once; None if that is not known. With True, a plain line is split
            at its first TAB. With False, a pair is refused.
    """
    if find_format(source) in (CONLL, CONLLU) or _has_a_token_on_each_row(source):
        sentences = join_sentences(read_token_rows(source, find_format(source)))
        return line_inputs((text for text, _, _ in sentences), lambda text: [text])
    table = open_input(source, LABELLED_TEXT_HEADER, lambda row: _with_joined_tokens(lift_data(row)))
    if not isinstance(table, Table):
        return line_inputs(table, lambda line: _texts_of_line(source, line, pairs))
    columns = _text_columns(table, pairs)
    return table_inputs(table, lambda row: texts_in(row, columns))


def _texts_of_line(source: Source, line: str, pairs: bool | None) -> list[str]:
    """Return the texts of one line. The line may be a JSON object, also among plain lines or when it is typed."""
    if not _JSON_OBJECT.fullmatch(line):
        return line.split("\t", 1) if pairs else [line]
    row = _with_joined_tokens(object_row(str(source), parse_json(line, source, 1)))
    return texts_in(row, find_text_columns(row.cells) or _text_columns(as_table(source, None, iter([row])), pairs))


def _has_a_token_on_each_row(source: Source) -> bool:
    """Return whether the model was trained on a token and its tag on each row, and this file has such rows too."""
    if not any(column["role"] == "token" for column in source.model_columns) or not os.path.isfile(source.name):
        return False
    return not holds_objects(source) and has_tag_column(source, find_format(source))


def _text_columns(table: Table, pairs: bool | None) -> list[str]:
    if len(table.columns) < 2 and not table.source.columns:
        return [column.name for column in table.columns]  # whatever it holds: "42" is a text too
    columns = list(assign_roles(table, text_roles(table, pair=pairs or None)).values())
    if pairs is False and len(columns) == 2:
        problem = "this is a pair of texts, but the model reads one text"
        raise ask(table, text_roles(table, pair=False), problem, [columns[:1], columns[1:]])
    return columns


def _with_joined_tokens(row: Row) -> Row:
    """Give a row that has only a list of tokens their text."""
    if not isinstance(row.cells.get("tokens"), list) or find_text_columns(row.cells):
        return row
    tokens = list(map(str, row.cells["tokens"]))
    text, _ = join_tokens(tokens, by_character=all(len(token) == 1 for token in tokens))
    return Row(row.where, row.cells | {"text": text}, row.original)
