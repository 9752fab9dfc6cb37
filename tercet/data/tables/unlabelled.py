"""Reads the texts that a classifier or a tagger predicts for. Labels and tags in the file are ignored."""

import os
from collections.abc import Iterator

from ..formats.conll import CONLL, CONLLU
from ..formats.json import parse_json
from ..formats.registry import find_format
from ..sources.source import Source
from .input_rows import JSON_OBJECT, Inputs, line_inputs, open_input, table_inputs, texts_in
from .layouts import lift_data
from .roles import LABELLED_TEXT_HEADER, assign_roles, find_text_columns, text_roles
from .table import Row, Table, as_table, holds_objects, object_row
from .token_rows import has_tag_column, join_sentences, join_tokens, read_token_rows


def read_unlabelled(source: Source, pairs: bool | None) -> Iterator[list[str]]:
    """Yield the one or two texts of each row, sentence or line. Those of a blank row are empty."""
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
    """A line may be a JSON object, also among plain lines or when it is typed."""
    if not JSON_OBJECT.fullmatch(line):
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
        raise table.refusal(
            "this is a pair of texts, but the model reads one text",
            f"Name the column of that text, for example: --columns {table.flag_value(columns[:1])}",
        )
    return columns


def _with_joined_tokens(row: Row) -> Row:
    """Give a row that has only a list of tokens their text."""
    if not isinstance(row.cells.get("tokens"), list) or find_text_columns(row.cells):
        return row
    tokens = list(map(str, row.cells["tokens"]))
    text, _ = join_tokens(tokens, by_character=all(len(token) == 1 for token in tokens))
    return Row(row.where, row.cells | {"text": text}, row.original)
