"""Reads the texts that a classifier or a tagger predicts for. Labels and tags in the file are ignored."""

import re
from collections.abc import Iterator, Sequence

from ...errors import TercetError
from ..sources.lines import read_lines
from ..sources.source import Source
from .columns import LABELLED_TEXT_HEADER, find_text_columns
from .conll import CONLL, read_conll
from .json import parse_json
from .registry import find_format
from .rows import Row, has_columns, object_row, read_rows
from .tokens import join_sentences, join_tokens

_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


def read_unlabelled(source: Source, pairs: bool) -> Iterator[list[str]]:
    """Yield one or two texts for each row, sentence or line. With `pairs`, a plain line is split at its first TAB."""
    columns = source.columns
    if find_format(source) is CONLL:
        yield from ([text] for text, _, _ in join_sentences(read_conll(source, CONLL)))
    elif has_columns(source):
        yield from (_row_texts(row, columns, pairs) for row in read_rows(source, LABELLED_TEXT_HEADER))
    else:
        for number, line in read_lines(source):
            where = f"{source}, line {number}"
            if _JSON_OBJECT.fullmatch(line):  # standard input has no extension that could show JSON Lines
                yield _row_texts(object_row(where, parse_json(line, source, number)), columns, pairs)
            elif columns:
                cells = {str(column): cell for column, cell in enumerate(line.split("\t"), start=1)}
                yield _row_texts(Row(where, cells), columns, pairs)
            else:
                yield line.split("\t", 1) if pairs else [line]


def _row_texts(row: Row, columns: Sequence[str], pairs: bool) -> list[str]:
    names = row.resolve_columns(columns) or find_text_columns(row.cells)
    if not names and isinstance(row.cells.get("tokens"), list):
        tokens = list(map(str, row.cells["tokens"]))
        text, _ = join_tokens(tokens, by_character=all(len(token) == 1 for token in tokens))
        return [text]
    max_texts = 2 if names or pairs else 1
    names = names or list(row.cells)
    if not 1 <= len(names) <= max_texts:
        raise TercetError(f"{row.where}: which of the columns {', '.join(row.cells)} is the text? Say with --columns.")
    return [row.text(name) for name in names]
