"""Reads the texts that a classifier or a tagger is to predict for."""

import re
from collections.abc import Iterator, Sequence

from ..data.formats.objects import parse_json
from ..data.formats.rows import TABLE_EXTENSIONS, Row, object_row, read_rows
from ..data.sources.lines import read_lines
from ..data.sources.source import Source
from ..errors import TercetError
from .classification.reader import COLUMN_NAMES, text_columns
from .tagging.reader import CONLL_EXTENSIONS, join_tokens, read_tagged

_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


def read_text_inputs(source: Source, pairs: bool) -> Iterator[list[str]]:
    """From a table, its text columns. From a plain file, each line; a TAB divides it if the model reads pairs."""
    columns = source.columns
    if source.extension in CONLL_EXTENSIONS:
        yield from ([record.text] for record in read_tagged(source))
    elif source.extension in TABLE_EXTENSIONS:
        yield from (_texts(row, columns, pairs) for row in read_rows(source, COLUMN_NAMES))
    else:
        for number, line in read_lines(source):
            where = f"{source}, line {number}"
            if _JSON_OBJECT.fullmatch(line):  # standard input has no extension to tell JSON Lines by
                yield _texts(object_row(where, parse_json(line, source, number)), columns, pairs)
            elif columns:
                yield _texts(Row(where, {str(n): cell for n, cell in enumerate(line.split("\t"), 1)}), columns, pairs)
            else:
                yield line.split("\t", 1) if pairs else [line]


def _texts(row: Row, columns: Sequence[str], pairs: bool) -> list[str]:
    names = row.choose(columns) or text_columns(row)
    if not names and isinstance(tokens := row.cells.get("tokens"), list):
        return [join_tokens(list(map(str, tokens)), all(len(str(token)) == 1 for token in tokens))[0]]
    if len(names or row.cells) > (2 if names or pairs else 1) or not row.cells:
        raise TercetError(f"{row.where}: which of the columns {', '.join(row.cells)} is the text? Say with --columns.")
    return [row.text(name) for name in names or row.cells]
