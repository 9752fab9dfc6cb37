"""Reads the cells of CSV and TSV files, and of plain text that is used as a table.

The delimiter and the quoting are found by parsing the first lines in each possible way.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from ...errors import TercetError
from ...utils.iteration import peek
from ..cells import NUMBER, could_be_a_name
from ..sources.lines import MAX_LINE_BYTES, read_lines
from ..sources.source import Source
from .base import Format, Layout, NumberedCells

SAMPLE_LINES = 200

_COMMON_DELIMITERS = "\t;,"
_RARE_DELIMITER = re.compile(r"_!_|\|+|[\x01\x1f]|([#@:~^$])\1+")
_MAX_TITLE_ROWS = 3
_LIKELY = 0.7  # the share of records that must have one width, under a delimiter that the extension suggests
_CERTAIN = 0.95  # the share that an unexpected delimiter needs
_MIN_RECORDS = 5  # an unexpected delimiter needs this many records, unless the file has a header
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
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
            if _has_csv_quoting([line for _, line in first], is_top=number == 1):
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


class _Reading(NamedTuple):
    """Describes the sample under one delimiter. Of two readings, the better one compares as greater."""

    regularity: float  # the share of the records that have the most common width
    is_tab: bool
    is_tight: bool  # whether no space follows the delimiter. In a sentence, one follows each comma.
    width: int
    is_semicolon: bool  # a file with semicolons may have decimal commas
    delimiter: str
    regularity_below_title: float
    has_header: bool
    records: int


def choose_delimiter(sample: Sequence[str], usual: str) -> str:
    """Return the delimiter under which the records are most regular. `usual` is a comma or a TAB."""
    filled = [line for line in sample if line.strip()]
    if not filled:
        return usual
    if usual == "\t" and sum("\t" in line for line in filled) >= len(filled) / 2:
        return usual
    rare = {match[0] for match in _RARE_DELIMITER.finditer(filled[-1][:10_000])}
    readings = [_read_with(filled, delimiter) for delimiter in (*_COMMON_DELIMITERS, *sorted(rare))]
    convincing = [reading for reading in readings if _is_convincing(reading, usual)]
    if convincing:
        return max(convincing).delimiter
    return usual if usual == "\t" else max(",\t;", key="".join(filled[0].split('"')[::2]).count)


def _read_with(lines: Sequence[str], delimiter: str) -> _Reading:
    ways = [[line.split(delimiter) for line in lines]] if delimiter == "\t" or len(delimiter) > 1 else []
    if len(delimiter) == 1:
        ways.append(list(csv.reader((line.replace("\r", " ") for line in lines), delimiter=delimiter)))
    return max(_rate(records, delimiter) for records in ways)


def _rate(records: list[list[str]], delimiter: str) -> _Reading:
    records = [cells for cells in records if any(map(str.strip, cells))] or [[""]]
    title_rows = next((index for index, cells in enumerate(records[: _MAX_TITLE_ROWS + 1]) if len(cells) > 1), 0)
    table = records[title_rows:] if 2 * title_rows <= len(records) else records
    ((width, count),) = Counter(map(len, table)).most_common(1)
    spaced = sum(any(cell.startswith(" ") for cell in cells[1:]) for cells in table)
    has_header = all(could_be_a_name(cell.strip()) and not NUMBER.fullmatch(cell.strip()) for cell in records[0])
    return _Reading(
        regularity=count / len(records) if width > 1 else 0.0,
        is_tab=delimiter == "\t",
        is_tight=spaced <= len(table) / 2,
        width=width,
        is_semicolon=delimiter == ";",
        delimiter=delimiter,
        regularity_below_title=count / len(table) if width > 1 else 0.0,
        has_header=has_header and len(records[0]) == width and not any(cell[:1] == " " for cell in records[0]),
        records=len(table),
    )


def _is_convincing(reading: _Reading, usual: str) -> bool:
    if reading.delimiter == "\t" or (usual == "," and reading.delimiter in _COMMON_DELIMITERS):
        return reading.regularity_below_title >= _LIKELY
    is_punctuation = reading.delimiter in _COMMON_DELIMITERS and not reading.is_tight
    is_table = reading.has_header or (reading.records >= _MIN_RECORDS and not is_punctuation)
    return is_table and reading.regularity_below_title >= _CERTAIN


def _has_csv_quoting(lines: Sequence[str], is_top: bool) -> bool:
    """Return whether TAB-separated lines, from the first quoted cell on, were written as spreadsheets write them.

    Many corpora have quotes that are text, and that may never close. So the lines must be valid CSV, and their quotes
    must have a purpose.
    """
    records = _valid_records(lines)
    if not records:
        return False
    rows = [line.removesuffix("\n").split("\t") for line in lines if line.strip()]
    if len({len(cells) for cells in records}) == 1 and any(
        "\n" in cell or "\t" in cell for row in records for cell in row
    ):
        return len({len(cells) for cells in rows}) > 1 or len(rows[0]) != len(records[0])
    cells = [cell for row in rows for cell in row]
    quoted = [match[1] for cell in cells if (match := _QUOTED_CELL.fullmatch(cell))]
    bare = [cell for cell in cells if cell and not _QUOTED_CELL.fullmatch(cell) and not NUMBER.fullmatch(cell)]
    if not quoted or any('"' in cell for cell in bare):
        return False
    quotes_every_text = is_top and len(rows) > 1 and not bare
    quotes_commas = all("," in cell for cell in quoted) and not any("," in cell for cell in bare)
    return quotes_every_text or (quotes_commas and len(quoted) > 1) or any('""' in cell for cell in quoted)


def _valid_records(lines: Sequence[str]) -> list[list[str]]:
    """Parse the lines as CSV with TABs. Returns no records if that fails, unless the sample just ends inside one."""
    reader = csv.reader(lines, delimiter="\t", strict=True)
    records = []
    try:
        for cells in reader:
            records.append(cells)
    except csv.Error:
        if reader.line_num < SAMPLE_LINES or len(records) < SAMPLE_LINES / 10:
            return []
    return [cells for cells in records if any(map(str.strip, cells))]


read_tab_separated = partial(_read_delimited, usual="\t")
CSV = Format("CSV", (".csv",), Layout.TABLE, partial(_read_delimited, usual=","), equal_row_lengths=True)
TSV = Format("TSV", (".tsv", ".tab"), Layout.TABLE, read_tab_separated, splits_at_tabs=True)
TEXT = Format("plain text", (".txt",), Layout.LINES, read_tab_separated, splits_at_tabs=True)
