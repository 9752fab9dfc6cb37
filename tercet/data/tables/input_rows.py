"""Reads the inputs of a trained model: every row as it was, with the texts that the model gets from it.

Finds, in a new table, the columns that a model was trained on or that the first file of a run had.

MERGED: rewrite this docstring as one idea.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

from ...utils.iteration import peek
from ..formats.csv import SAMPLE_LINES, choose_delimiter
from ..formats.json import parse_json
from ..sources.lines import read_lines
from ..sources.source import STANDARD_INPUT, Source
from .header import find_header
from .roles import earlier_columns, for_model, names_of_numbered_labels  # noqa: F401
from .table import SAMPLE_ROWS, Row, Table, has_columns, open_table

JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


class InputRow(NamedTuple):
    cells: Sequence[Any] | Mapping[Any, Any]  # as they were: in the order of `Inputs.names`, or under their own names
    texts: Sequence[str]

    @property
    def is_empty(self) -> bool:
        """Whether a text is missing, so that the row's result is empty too."""
        return not (self.texts and all(map(str.strip, self.texts)))


class Inputs(NamedTuple):
    names: Sequence[str]  # of the columns, as they are written. Objects name their own fields.
    rows: Iterator[InputRow]
    table_source: Source | None = None  # where the rows come from, if they are those of a table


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

    Plain text and pipes have no extension that could show a table. They are one if an option for tables is given, if
    the lines are JSON objects or, with `tabs`, if every line has TABs between its cells.
    """
    if has_columns(source) or source.columns or source.delimiter or source.header:
        return open_table(source, usual_names, reshape, every_row=True)
    sample, lines = peek(read_lines(source), 0 if is_typed(source) else SAMPLE_ROWS)
    filled = [(number, line) for number, line in sample if line.strip()]
    rows: Iterator[Any]
    if filled and JSON_OBJECT.fullmatch(filled[0][1]):
        rows = (parse_json(line, source, number) if JSON_OBJECT.fullmatch(line) else line for number, line in lines)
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
