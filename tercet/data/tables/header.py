"""Finds the header of a table, by how much a row differs from the rows below it. Usual names are further evidence."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from ...errors import TercetError
from ..cells import DATE, MISSING_VALUES, NUMBER, could_be_a_name, mentions, plain_name
from ..formats.base import NumberedCells
from ..sources.source import Source
from .columns import LANGUAGE_CODE, Column, Kind, main_script

_SEARCH_ROWS = 10  # a title may take the rows above the header
_NEAR_ROWS = 20
_MAX_NAME = 1000  # characters
# Evidence is counted as odds: how many times as likely a cell is in a header as in a row of data.
_HEADER_ODDS = 50  # a row with these odds is a header. One short cell above sentences is not enough.
_DOUBTFUL_ODDS = 4
_USUAL_NAME_ODDS = 10
_MENTION_ODDS = 3
_LIKE_DATA_ODDS = 0.01
_HEADING = re.compile(  # ends with a word for what a column holds
    r"([a-z]+_){0,2}(text|question|query|answer|comment|feedback|description|title|subject|message|remark|note)s?"
    r"|\w{0,4}(问题|问法|提问|答案|内容|文本|描述|标题|评论|反馈|留言|备注|原文|摘要|名称|意见|详情|单号|编号)"
)
_SHORT_CODE = re.compile(r"[A-Za-z]{0,3}[-#]\d+|[A-Za-z]?\d+[a-z]?")


def find_header(source: Source, top: Sequence[NumberedCells], usual_names: Collection[str]) -> int | None:
    """Return the index of the header among the first rows, or None. Shorter rows above the header are a title."""
    if source.header is False or not top:
        return None
    rows = [[cell.strip() for cell in cells] for _, cells in top]
    filled = [count_filled(cells) for cells in rows[:_SEARCH_ROWS]]
    candidates = [index for index, count in enumerate(filled) if count > max(filled[:index], default=0)]
    names_by_row = [{plain_name(cell[:_MAX_NAME]) for cell in cells} for cells in rows[:_SEARCH_ROWS]]
    written = set().union(*names_by_row)
    given = {name for name in _column_names((*source.columns, *source.label_columns), written) if not name.isdecimal()}
    remembered = _column_names((column["name"] for column in (*source.model_columns, *source.notices.columns)), written)
    usual = {plain_name(name) for name in (*usual_names, *given, *remembered) if name and not name.isdecimal()}

    for index, (cells, names) in enumerate(zip(rows, names_by_row, strict=False)):
        is_alone = index == 0 and len(cells) == 1 == max(filled)
        if len(names & usual) < (1 if is_alone else 2) and not (given and given <= names and index in candidates):
            continue
        if index in candidates:
            return index
        if not source.header and not any(name.isdecimal() for name in source.columns):
            raise TercetError(
                f"{source}, line {top[index][0]}: this looks like a header, but there are full rows above it. "
                "Remove those rows. If this line is data, pass --header false."
            )
    for index in reversed(candidates):
        if _is_header(source, top[index][0], rows[index], rows[index + 1 :], usual):
            return index
    if source.header:
        return next(index for index in candidates if filled[index] > 1 or max(filled) == 1)
    return None


def _column_names(given: Iterable[str], written: Collection[str]) -> list[str]:
    """Return the columns that the names need: `title+meta.topic` needs `title` and `meta`, unless it is `written`."""
    parts = [part for name in map(plain_name, given) for part in ([name] if name in written else name.split("+"))]
    return [part if part in written else re.split(r"[.[]", part.strip("_"))[0] for part in parts]


def count_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell)


def _is_header(source: Source, line: int, first: list[str], below: list[list[str]], usual: Collection[str]) -> bool:
    below = [cells for cells in below if cells != first or len(first) == 1]  # joined files repeat their header
    columns = [
        Column(str(index + 1), index + 1, [cells[index] if index < len(cells) else None for cells in below])
        for index in range(len(first))
    ]
    if _counts_columns(first) and any(column.kind is Kind.TEXT for column in (columns if first[0] else columns[1:])):
        return True
    by_content = [_content_odds(cell, column) for cell, column in zip(first, columns, strict=True)]
    by_name = [_name_odds(cell, column, usual) for cell, column in zip(first, columns, strict=True)]
    odds = math.prod(by_content) * math.prod(by_name)
    if (len(first) == 1 or not below) and max(by_name) == _USUAL_NAME_ODDS and all(map(_is_plain_name, first)):
        return bool(below) or len(first) > 1  # the content of one column, or of no row, cannot show a header
    has_new_label = any(
        column.kind is Kind.CATEGORY and one >= _HEADER_ODDS for column, one in zip(columns, by_content, strict=True)
    )
    if _DOUBTFUL_ODDS <= odds < _HEADER_ODDS and has_new_label and source.header is None:
        raise TercetError(
            f"{source}, line {line}: cannot tell whether this row names the columns: {' | '.join(first)!r:.100}. "
            "Pass --header true or --header false."
        )
    return odds >= _HEADER_ODDS


def _is_plain_name(cell: str) -> bool:
    return could_be_a_name(cell) and not (NUMBER.fullmatch(cell) or LANGUAGE_CODE.fullmatch(cell))


def _counts_columns(cells: list[str]) -> bool:
    """Return whether the row is 0, 1, 2 …, which pandas writes for columns without names."""
    names = [cell for cell in cells if cell]
    return len(cells) > 1 and names == [str(number) for number in range(len(names))]


def _name_odds(cell: str, column: Column, usual: Collection[str]) -> float:
    name = plain_name(cell[:_MAX_NAME])
    if name in usual or LANGUAGE_CODE.fullmatch(cell):
        return _USUAL_NAME_ODDS
    if _HEADING.fullmatch(name) and not any(_HEADING.fullmatch(plain_name(value[:40])) for value in column.values):
        return _USUAL_NAME_ODDS
    return _MENTION_ODDS if could_be_a_name(cell) and any(mentions(cell, name) for name in usual) else 1


def _content_odds(cell: str, column: Column) -> float:
    values = column.values
    if not values or cell.lower() in MISSING_VALUES:
        return 1
    if cell in values or NUMBER.fullmatch(cell) or DATE.fullmatch(cell):
        return _LIKE_DATA_ODDS
    if column.kind in (Kind.NUMBER, Kind.DATE, Kind.ID):
        has_digits = all(any(map(str.isdigit, value)) for value in values[:_NEAR_ROWS])
        is_an_id = sum(map(str.isdigit, cell)) > 1 or _is_like(cell, values[0]) or _SHORT_CODE.fullmatch(cell)
        if column.kind is Kind.ID and (not has_digits or is_an_id):
            return 1
        return 4 ** min(5, sum(value.lower() not in MISSING_VALUES for value in values))
    if not any(map(str.isdigit, cell)) and _are_codes(values):  # too few to be known as ids
        return 4 ** len(values)
    if column.kind is Kind.LIST and values[0].startswith("["):
        return _LIKE_DATA_ODDS if cell.startswith("[") else 100
    if column.kind is not Kind.TEXT:
        counts = Counter(map(str.casefold, values))
        if cell.casefold() in counts:
            return 1
        new_share = (list(counts.values()).count(1) + 0.5) / (len(values) + 1)  # Good and Turing's estimate
        return min(100, 1 / new_share)
    if not could_be_a_name(cell):
        return 0.08
    # A file may be sorted by length, so the nearest rows count as much as all rows.
    name_share = max(
        (sum(map(could_be_a_name, part)) + 0.5) / (len(part) + 1) for part in (values[:_NEAR_ROWS], values)
    )
    script = main_script(cell)
    is_foreign = script != column.script and all(main_script(value[:40]) != script for value in values[:_NEAR_ROWS])
    return 0.9 / name_share * (min(10, len(values)) if is_foreign else 1)


def _are_codes(values: Sequence[str]) -> bool:
    """Return whether these are two or three values that differ in their digits alone, such as A1001 and A1002."""
    return 2 <= len(set(values)) == len(values) <= 3 and all(_is_like(value, values[0]) for value in values)


def _is_like(cell: str, value: str) -> bool:
    """Return whether two ids differ only in their digits."""
    return [char for char in cell if not char.isdigit()] == [char for char in value if not char.isdigit()]
