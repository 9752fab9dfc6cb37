"""Reads the cells of CSV and TSV files."""

import csv
import re
from collections.abc import Iterator

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.decoding import MAX_LINE_BYTES
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout, NumberedCells
from .cells import POSSIBLE_COLUMN_NAME

_SAMPLE_LINES = 10  # the delimiter is chosen from this many lines
_ALL_CELLS_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')

Lines = Iterator[tuple[int, str]]


def read_tab_separated(source: Source) -> Iterator[NumberedCells]:
    return _split_at_tabs(source, *_sample_and_lines(source))


def _read_csv(source: Source) -> Iterator[NumberedCells]:
    sample, lines = _sample_and_lines(source)
    return _parse_csv(source, lines, _choose_delimiter(sample))


def _read_tsv(source: Source) -> Iterator[NumberedCells]:
    sample, lines = _sample_and_lines(source)
    if _is_misnamed_csv(sample):
        return _parse_csv(source, lines, _choose_delimiter(sample))
    return _split_at_tabs(source, sample, lines)


def _sample_and_lines(source: Source) -> tuple[list[str], Lines]:
    first, lines = peek(read_lines(source, keep_ends=True), _SAMPLE_LINES)
    return [line.rstrip("\n") for _, line in first if line.strip()], lines


def _choose_delimiter(sample: list[str]) -> str:
    """Choose among the delimiters that every line has. Outside quotes a TAB wins, and else the most frequent."""
    unquoted = "".join("".join(sample).split('"')[::2])
    candidates = [sign for sign in "\t;," if all(sign in line for line in sample)] or list("\t,;")
    if "\t" in candidates and "\t" in unquoted:
        return "\t"
    return max(candidates, key=unquoted.count)


def _is_misnamed_csv(sample: list[str]) -> bool:
    """Return whether there is no TAB, and the first line has column names between commas or semicolons.

    Any other file without a TAB may be a table with one column.
    """
    if not sample or " " in sample[0] or "\t" in "".join(sample):
        return False
    names = re.split("[,;]", sample[0])
    return len(names) > 1 and all(map(POSSIBLE_COLUMN_NAME.fullmatch, names))


def _split_at_tabs(source: Source, sample: list[str], lines: Lines) -> Iterator[NumberedCells]:
    """Split each line at TABs. Quotes are text unless every cell has them: real files have quotes that never close."""
    if len(sample) > 1 and all(map(_ALL_CELLS_QUOTED.fullmatch, sample)):
        source.say("every cell is in quotes, so the quotes are removed")
        return _parse_csv(source, lines, "\t")
    return ((number, line.removesuffix("\n").split("\t")) for number, line in lines)


def _parse_csv(source: Source, lines: Lines, delimiter: str) -> Iterator[NumberedCells]:
    csv.field_size_limit(MAX_LINE_BYTES)
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, strict=True)
    while True:
        first_line = reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            invalid = TercetError(f"{source}, line {first_line}: invalid CSV ({error}).")
            for _ in range(first_line, reader.line_num + 1):  # an unclosed quote also loses the lines after it
                source.raise_or_skip(invalid, "lines of invalid CSV")
            continue
        if cells is None:
            return
        if first_line > 1 or "".join(cells).rstrip(",;") != "sep=":  # Excel may name its delimiter in line 1
            yield reader.line_num, cells


CSV = Format("CSV", (".csv",), Layout.TABLE, _read_csv, equal_row_lengths=True)
TSV = Format("TSV", (".tsv",), Layout.TABLE, _read_tsv, splits_at_tabs=True)
