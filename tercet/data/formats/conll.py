"""Splits CoNLL and CoNLL-U files, and tables like them, into sentences: a row for each token, then a blank line."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from statistics import multimode

from ...errors import TercetError
from ...utils.iteration import peek
from ..cells import OUTSIDE, UNTYPED, split_tag
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout
from .csv import read_tab_separated

TokenRow = tuple[list[str], str]  # the cells, and the file and line for messages
CONLLU_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_JUDGED_LINES = 1000


def read_blocks(source: Source, file_format: Format) -> Iterator[list[TokenRow]]:
    """Yield the rows between blank lines, without comments."""
    if file_format.splits_at_tabs and not source.delimiter:
        lines = read_lines(source)
    else:
        lines = ((number, "\t".join(cells)) for number, cells in file_format.read(source))
    top, lines = peek(lines, _JUDGED_LINES)
    groups = groupby(lines, key=lambda line: not line[1].strip() or line[1].startswith("-DOCSTART-"))
    blocks = (list(block) for is_gap, block in groups if not is_gap)
    split = _split_conllu if file_format is CONLLU else partial(_split_columns, _usual_width(top))
    return filter(None, source.map_rows(lambda block: split(source, block), blocks))


def _usual_width(lines: Iterable[tuple[int, str]]) -> int | None:
    """Return the number of columns that spaces divide. Rows with the tag O show it, since O has no type."""
    rows = [line.split() for _, line in lines if "\t" not in line and not line.startswith("-DOCSTART-")]
    return min(multimode(len(cells) for cells in rows if OUTSIDE in cells[1:]), default=None)


def _split_at_spaces(line: str, width: int | None) -> list[str]:
    """Split a row. If it has more than `width` cells, the spare ones are words of a type, as in `B-Product name`."""
    cells = re.findall("[^ ]+", line)
    spare = len(cells) - width if width else 0
    for index in reversed(range(1, len(cells) - spare) if spare > 0 else ()):
        _, entity_type = split_tag(cells[index]) or ("", "")
        words = cells[index + 1 : index + 1 + spare]
        if entity_type not in ("", UNTYPED) and not words[0].startswith("#") and words[-1] != OUTSIDE:
            return [*cells[:index], " ".join([cells[index], *words]), *cells[index + 1 + spare :]]
    return cells


def _split_columns(width: int | None, source: Source, lines: Iterable[tuple[int, str]]) -> list[TokenRow]:
    rows = []
    for number, line in lines:
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else _split_at_spaces(line, width)
        # A line that begins with # is a comment, unless it has a tag and no " = ": a token can begin with # too.
        if line[0] == "#" and (" = " in line or not (any(map(split_tag, cells[1:])) or line.startswith("#\t"))):
            continue
        if len(cells) == 1 and line.startswith(" "):  # the token is a space
            cells = [" ", *cells]
        rows.append((cells, f"{source}, line {number}"))
    return rows


def _split_conllu(source: Source, lines: list[tuple[int, str]]) -> list[TokenRow]:
    """Return the syntactic words. A contraction, such as `1-2 du`, and an empty node have no tags of their own."""
    from conllu.exceptions import ParseException
    from conllu.parser import DEFAULT_FIELD_PARSERS, parse_line

    as_written = {name: lambda cells, index: cells[index] for name in CONLLU_FIELDS[1:]}
    rows = []
    for number, line in lines:
        if line.startswith("#"):
            continue
        try:
            token = parse_line(line, CONLLU_FIELDS, DEFAULT_FIELD_PARSERS | as_written)
        except ParseException as error:
            raise TercetError(f"{source}, line {number}: invalid CoNLL-U ({error}).") from error
        if isinstance(token["id"], int):
            rows.append((list(map(str, token.values())), f"{source}, line {number}"))
    return rows


_EXTENSIONS = (".conll", ".iob2", ".iob", ".bio", ".bioes", ".bmes")
CONLL = Format("CoNLL", _EXTENSIONS, Layout.LINES, read_tab_separated, splits_at_tabs=True)
CONLLU = Format("CoNLL-U", (".conllu",), Layout.LINES, read_tab_separated, splits_at_tabs=True)
