"""Reads CoNLL columns: one token and its tag on each line, and a blank line between sentences."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout
from .columns import TAG_COLUMNS, TOKEN_COLUMNS
from .csv import read_tab_separated
from .tokens import SAMPLE_SENTENCES, TAG, Sentence

_Line = tuple[list[str], str]  # the cells, and the file and line for messages


def read_conll(source: Source, file_format: Format) -> Iterator[Sentence]:
    """Yield the sentences of a text file, or of a table with the same columns. `source.columns` is: token, tag."""
    if file_format.splits_at_tabs:
        lines = read_lines(source)
    else:
        lines = ((number, "\t".join(cells)) for number, cells in file_format.read(source))
    sample, sentences = peek(_group_sentences(source, lines), SAMPLE_SENTENCES)
    if not sample:
        return iter(())
    token, tag = _given_columns(source) or _guess_columns([cells for sentence in sample for cells, _ in sentence])
    first_cells, _ = sample[0][0]
    if _is_header(first_cells, token, tag):
        del sample[0][0]
    source.say(f"the token is in column {token + 1}, and the tag in column {tag + 1}")

    def to_sentence(sentence: list[_Line]) -> Sentence:
        for cells, where in sentence:
            if len(cells) <= max(token, tag):
                raise TercetError(f"{where}: expected a token in column {token + 1} and its tag in column {tag + 1}.")
        return [(cells[token], cells[tag], where) for cells, where in sentence]

    return source.map_rows(to_sentence, sentences)


def _group_sentences(source: Source, lines: Iterable[tuple[int, str]]) -> Iterator[list[_Line]]:
    sentence: list[_Line] = []
    for number, line in chain(lines, [(0, "")]):
        if not line.strip() or line.startswith("-DOCSTART-"):
            if sentence:
                yield sentence
            sentence = []
            continue
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else re.findall("[^ ]+", line)
        # A line that begins with # is a comment, unless it has a tag and no " = ": a token can begin with # too.
        if line.startswith("#") and (" = " in line or not any(map(TAG.fullmatch, cells[1:]))):
            continue
        if len(cells) == 1 and line.startswith(" "):  # the token is a space
            cells = [" ", *cells]
        sentence.append((cells, f"{source}, line {number}"))


def _given_columns(source: Source) -> list[int]:
    if len(source.columns) not in (0, 2) or not all(column.isdecimal() and int(column) for column in source.columns):
        raise TercetError(f"The columns of {source} have no names. Give --columns as numbers, such as 1,2.")
    return [int(column) - 1 for column in source.columns]


def _guess_columns(rows: list[list[str]]) -> list[int]:
    """Return the token's column and the tag's.

    The token is first, or follows a running number. The tag is in the column with the most tags; a tie takes the last.
    """
    width = max(2, len(rows[0]))
    token = 1 if width > 2 and all(cells[0].isdecimal() for cells in rows) else 0

    def count_tags(column: int) -> int:
        return sum(1 for cells in rows if column < len(cells) and TAG.fullmatch(cells[column]))

    return [token, max(range(width - 1, token, -1), key=count_tags)]


def _is_header(cells: list[str], token: int, tag: int) -> bool:
    if max(token, tag) >= len(cells):
        return False
    tag_name = cells[tag].lower()
    return f"{cells[token].lower()}s" in TOKEN_COLUMNS and (tag_name in TAG_COLUMNS or f"{tag_name}s" in TAG_COLUMNS)


_EXTENSIONS = (".conll", ".iob2", ".iob", ".bio", ".bioes", ".bmes")
CONLL = Format("CoNLL", _EXTENSIONS, Layout.LINES, read_tab_separated, splits_at_tabs=True)
