"""Reads the cells of CSV and TSV files, and of plain text that is used as a table."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.decoding import MAX_LINE_BYTES
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import Format, Layout, NumberedCells
from .delimiters import SAMPLE_LINES, choose_delimiter, has_csv_quoting

_XML_TAG = re.compile(r"\s*<[A-Za-z][\w:-]*(\s[^<>\t]*)?>\s*")

Lines = Iterator[tuple[int, str]]


def _read_delimited(source: Source, usual: str) -> Iterator[NumberedCells]:
    """Yield the cells of each record. `usual` is the delimiter that the file's extension stands for."""
    csv.field_size_limit(MAX_LINE_BYTES)
    first, lines = peek(read_lines(source, keep_ends=True), SAMPLE_LINES)
    sample = [line for _, line in first]
    if sum(1 for line in sample[:2] if _XML_TAG.fullmatch(line)) == 2:
        raise TercetError(f"{source} is XML, which tercet does not read. Export its texts as CSV or JSON Lines.")
    delimiter = source.delimiter or choose_delimiter(sample, usual)
    if delimiter not in (usual, source.delimiter):
        source.say(f"the delimiter is {delimiter!r}")
    if delimiter == "\t":
        return _split_at_tabs(source, lines)
    if len(delimiter) > 1 or delimiter in '"\r\n':
        return ((number, line.removesuffix("\n").split(delimiter)) for number, line in lines)
    return _parse_csv(source, lines, delimiter)


def _split_at_tabs(source: Source, lines: Lines) -> Iterator[NumberedCells]:
    """Split each line at TABs. The first cell that begins with a quote decides whether quotes are text."""
    for number, line in lines:
        if '"' in line and (line[0] == '"' or '\t"' in line):
            first, lines = peek(chain([(number, line)], lines), SAMPLE_LINES)
            if has_csv_quoting([line for _, line in first], is_top=number == 1):
                source.say("cells are quoted as in CSV, so their quotes are removed")
                yield from _parse_csv(source, lines, "\t", lines_before=number - 1)
                return
            break
        yield number, line.removesuffix("\n").split("\t")
    for number, line in lines:
        yield number, line.removesuffix("\n").split("\t")


def _parse_csv(source: Source, lines: Lines, delimiter: str, lines_before: int = 0) -> Iterator[NumberedCells]:
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, strict=True)
    while True:
        first_line = lines_before + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            invalid = TercetError(f"{source}, line {first_line}: invalid CSV ({error}).")
            for _ in range(first_line, lines_before + reader.line_num + 1):  # an open quote loses later lines too
                source.raise_or_skip(invalid, "lines of invalid CSV")
            continue
        if cells is None:
            return
        if first_line > 1 or "".join(cells).rstrip(",;") != "sep=":  # Excel may name its delimiter in line 1
            yield lines_before + reader.line_num, cells


read_tab_separated = partial(_read_delimited, usual="\t")
CSV = Format("CSV", (".csv",), Layout.TABLE, partial(_read_delimited, usual=","), equal_row_lengths=True)
TSV = Format("TSV", (".tsv", ".tab"), Layout.TABLE, read_tab_separated, splits_at_tabs=True)
