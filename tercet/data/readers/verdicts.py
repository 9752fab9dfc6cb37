"""Leaves out the rows whose reply or translation is marked as bad, as KTO's `label` and a thumb do."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ...errors import TercetError
from ..cells import MISSING_VALUES, as_number, plain_name
from ..tables.fields import rows_to_learn
from ..tables.table import Row, Table

_GOOD = "true yes good correct accept accepted approved chosen desirable like up thumbs_up thumbsup 👍 好 是 正确"
_BAD = "false no bad incorrect wrong reject rejected undesirable dislike down thumbs_down thumbsdown 👎 差 否 错误"
_VERDICTS = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
_NUMBERS: dict[float | None, bool] = {1: True, 0: False, -1: False}
_SAY_GOOD = (
    *("label", "kto_tag", "rating", "score", "reward", "feedback", "thumb", "thumbs", "vote", "verdict", "quality"),
    *("good", "best", "correct", "helpful", "accepted", "approved", "chosen", "preferred", "desirable", "liked"),
)
_SAY_BAD = ("bad", "rejected", "deleted")
_NAMES_OF_ANYTHING = ("label", "score")


def as_verdict(cell: Any) -> bool | None:
    """Return whether a cell says good or bad. Returns None if it says neither."""
    return _VERDICTS.get(plain_name(str(cell)), _NUMBERS.get(as_number(cell)))


def verdict_columns(table: Table, used: Collection[str] = ()) -> list[str]:
    """Return the other columns whose name and values say whether a row is good.

    A `label` may also be a class. So where the user has chosen the columns, only true and false are verdicts there.
    """
    found = []
    for column in table.columns:
        name = _bare(column.name)
        if column.name in used or name not in (*_SAY_GOOD, *_SAY_BAD):
            continue
        values = [value for value in column.values if value.lower() not in MISSING_VALUES]
        may_be_a_class = name in _NAMES_OF_ANYTHING and any(value.lower() not in ("true", "false") for value in values)
        if values and None not in map(as_verdict, values) and not (may_be_a_class and table.source.columns):
            found.append(column.name)
    return found


def good_rows(table: Table, used: Sequence[str]) -> Iterator[Row]:
    """Yield the rows to learn from. A row without a verdict is one of them. `used` are the columns that are read."""
    names = verdict_columns(table, used)
    for name in names:
        table.source.say(f"column {name} says which rows are good. If it means something else, rename it")

    def keep(row: Row) -> Row | None:
        for name in names:
            cell = row.cells.get(name)
            if (verdict := as_verdict(cell)) is None and str(cell).strip().lower() not in MISSING_VALUES:
                raise TercetError(f"{row.where}: column {name} says good or bad in other rows, but here {cell!r:.40}.")
            if verdict == (_bare(name) in _SAY_BAD):
                table.source.counts.skipped[f"rows that column {name} marks as bad"] += 1
                return None
        return row

    rows = rows_to_learn(table, [*used, *names])
    return filter(None, table.source.map_rows(keep, rows)) if names else rows


def _bare(name: str) -> str:
    return plain_name(name).removeprefix("is_").removeprefix("user_")
