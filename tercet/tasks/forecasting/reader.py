"""Reads a numeric series: a table with a column of times, and one or more columns of numbers."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, takewhile
from statistics import median

import numpy as np

from ...data.cells import MISSING_VALUES, as_number, is_error_value
from ...data.formats.base import NumberedCells
from ...data.formats.registry import find_format
from ...data.sources.source import Source
from ...data.tables.columns import Column, Kind
from ...data.tables.fields import name_unused
from ...data.tables.header import count_filled
from ...data.tables.roles import remember_roles
from ...data.tables.table import Row, Table, as_table, holds_objects, read_rows
from ...errors import TercetError
from .times import Clock, Time, parse_time, to_dates_if_compact

_TIME_COLUMNS = ("date", "datetime", "timestamp", "time", "ds", "day", "week", "year", "month", "日期", "时间")
_TIME_PARTS = (
    ("year", "yr", "年", "年份"),
    ("month", "月", "月份"),
    ("day", "日"),
    ("hour", "时", "小时"),
    ("minute", "分"),
)
_ROW_NUMBER_COLUMNS = ("", "id", "index", "no.", "#", "unnamed: 0", "序号")
_GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
# This also matches 1,5 and $3 and 7 kg. Such a column is meant as a channel, so it is refused and not ignored.
_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]*(e[-+]?\d+)?\D{0,4}", re.IGNORECASE)
_MAX_VALUE = 1e18  # fp32 can hold the square of this number


@dataclass
class Series:
    channels: list[str]
    values: np.ndarray  # (steps, channels), with NaN for a missing value
    clock: Clock

    def check_for(self, channels: Sequence[str], step: str, source: Source) -> None:
        """Raise an error unless the series has the channels and the time step that a model was trained on."""
        by_position = source.columns or any(name.isdecimal() for name in (*channels, *self.channels))
        if len(self.channels) != len(channels) or not (by_position or self.channels == list(channels)):
            raise TercetError(
                f"The model reads {', '.join(channels)}, but {source} has {', '.join(self.channels)}. "
                "Choose with --columns TIME,A,B."
            )
        if step and str(self.clock) != step:
            raise TercetError(f"The model was trained on steps of {step}, but those of {source} are {self.clock}.")


def read_series(source: Source, known_channels: Sequence[str] = ()) -> Series:
    """Read the series, and sort its rows by time. A step without a row gets missing values."""
    if source.one_of_several:
        raise TercetError("A series is one file. Join the files, with a column for each channel.")
    table = as_table(source, None, read_rows(source) if holds_objects(source) else _read_table(source))
    given = table.resolve(source.columns)
    time_columns = _time_columns(table, given)
    channels = given[len(time_columns) :] if given else _default_channels(table, time_columns, known_channels)
    if not channels:
        raise TercetError(f"{source} needs a column of times and one of numbers. Name them with --columns TIME,VALUE.")
    time = table.column(time_columns[0])
    is_a_count = time.kind is not Kind.DATE and len(time_columns) == 1 and time.name not in _TIME_COLUMNS
    if is_a_count and not given and any(column.kind is Kind.TEXT and column.has_sentences for column in table.columns):
        raise table.refusal(
            "expected a series, but this is a table of texts without times",
            "Name its columns with --columns TIME,VALUE.",
        )
    source.say(f"column {' and '.join(time_columns)} is the time, and the values are in {', '.join(channels)}")
    remember_roles(table, dict.fromkeys(time_columns, "time") | dict.fromkeys(channels, "channel"))
    name_unused(source, [one.name for one in table.columns if one.name not in (*time_columns, *channels) and one.name])
    grouped = [name for name in channels if _has_thousands_dots(table.column(name))]
    if grouped:
        source.say(f"in column {' and '.join(grouped)}, a dot divides thousands")

    def to_point(row: Row) -> tuple[str, Time, list[float]]:
        return row.where, _read_time(row, time_columns), [_read_value(row, name, name in grouped) for name in channels]

    points = list(source.map_rows(to_point, table.rows))
    if len(points) < 2:
        raise TercetError(f"{source} holds fewer than two times.")
    locations, unsorted_times, values = zip(*points, strict=True)
    order, times = _sort_times(source, locations, to_dates_if_compact(unsorted_times))
    clock = Clock.from_times(times)
    steps = np.array([clock.steps_to(time) for time in times])
    if len(between_steps := np.flatnonzero(np.abs(steps - steps.round()) > 0.1)):
        location = locations[order[between_steps[0]]]
        raise TercetError(f"{location}: this time lies between the steps of {clock}. Resample the series.")
    if steps[-1] >= 2 * len(steps):
        location = locations[order[np.diff(steps).argmax()]]
        raise TercetError(f"Most steps of {clock} have no row. The longest gap follows {location}.")
    grid = np.full((round(steps[-1]) + 1, len(channels)), np.nan, np.float32)
    grid[steps.round().astype(int)] = np.array(values)[order]
    source.counts.repaired["missing values, read as the last known one and never scored"] += int(np.isnan(grid).sum())
    return Series(channels, grid, clock)


def _read_table(source: Source) -> Iterator[Row]:
    """Yield the rows of a table. A header may have any names, so it is the fullest row above the first time."""
    lines = (line for line in find_format(source).read(source) if any(map(_holds_a_value, line[1])))
    names: list[str] = []
    for first_line in lines:
        first_cells = [cell.strip() for cell in first_line[1]]
        if count_filled(first_line[1]) > 1 and any(parse_time(cell) is not None for cell in first_cells):
            break
        names = max(names, [cell.lower() for cell in first_cells], key=count_filled)
    else:
        return
    if len(names) < len(first_cells) or len(set(names)) < len(names):
        names = [str(number) for number in range(1, len(first_cells) + 1)]

    def to_row(line: NumberedCells) -> Row:
        number, cells = line
        if any(map(str.strip, cells[len(names) :])):
            raise TercetError(f"{source}, line {number}: {len(cells)} columns, but the first row has {len(names)}.")
        return Row(f"{source}, line {number}", dict(zip(names, chain(cells, [""] * len(names)), strict=False)))

    yield from source.map_rows(to_row, chain([first_line], lines))


def _holds_a_value(cell: str) -> bool:
    return bool(cell.strip()) and not is_error_value(cell)


def _time_columns(table: Table, given: Sequence[str]) -> list[str]:
    """Return the column of the time or, where its parts have their own columns, those from the year down."""
    names = list(given) or [column.name for column in table.columns]
    found = (next((name for name in names if name in spellings), "") for spellings in _TIME_PARTS)
    parts = list(takewhile(lambda name: name and table.column(name).kind in (Kind.NUMBER, Kind.ID), found))
    if given:
        return parts if len(parts) > 1 and set(parts) == set(given[: len(parts)]) else [given[0]]
    whole = table.sample[0].find_column(_TIME_COLUMNS) or names[0]
    return parts if len(parts) > 1 and (whole in parts or whole not in _TIME_COLUMNS) else [whole]


def _default_channels(table: Table, time_columns: Sequence[str], known_channels: Sequence[str]) -> list[str]:
    """Return the model's channels if the table has them, or else every other column that has a number."""
    others = [column for column in table.columns if column.name not in time_columns]
    if known_channels and {column.name for column in others} >= set(known_channels):
        return list(known_channels)
    return [
        column.name
        for column in others
        if not _is_row_number(column) and any(map(_LIKE_A_NUMBER.fullmatch, column.values))
    ]


def _is_row_number(column: Column) -> bool:
    """A column `NO` may also hold nitric oxide."""
    counts_up = column.values == [str(number) for number in range(1, len(column.values) + 1)]
    return column.name in _ROW_NUMBER_COLUMNS or (column.name == "no" and counts_up)


def _has_thousands_dots(column: Column) -> bool:
    """Return whether values such as 1.020 stand beside values such as 950, and so are nearer to them as thousands."""
    dotted = [value for value in column.values if "." in value]
    plain = [abs(int(value)) for value in column.values if re.fullmatch(r"-?\d{1,3}", value)]
    if not dotted or not plain or not all(map(_GROUPED_NUMBER.fullmatch, dotted)):
        return False
    return median(plain) > math.sqrt(1000) * median(abs(int(value.replace(".", ""))) / 1000 for value in dotted)


def _read_time(row: Row, columns: Sequence[str]) -> Time:
    parts = [str(row.get(column)).strip() for column in columns]
    text = "-".join(part.removesuffix(".0") if len(parts) > 1 else part for part in parts[:3])
    if len(parts) > 3:
        text += " " + ":".join(part.removesuffix(".0").zfill(2) for part in [*parts[3:], "0"][:2])
    if (time := parse_time(text)) is None:
        raise TercetError(f"{row.where}: cannot read the time {text[:40]!r}. Write it as 2020-01-31, or as a number.")
    return time


def _read_value(row: Row, column: str, has_thousands_dots: bool) -> float:
    text = str(row.cells.get(column, "")).strip()
    if text.lower() in MISSING_VALUES:
        return np.nan
    if has_thousands_dots and _GROUPED_NUMBER.fullmatch(text):
        text = text.replace(".", "")
    if (number := as_number(text)) is None or abs(number) > _MAX_VALUE:
        raise TercetError(f"{row.where}: {text[:40]!r} in column {column} is not a number of a usable size.")
    return number


def _sort_times(source: Source, locations: Sequence[str], times: Sequence[Time]) -> tuple[list[int], list[Time]]:
    """Return the row indices in the order of time, and the sorted times."""
    kinds = [(type(time), getattr(time, "tzinfo", None)) for time in times]
    for location, kind in zip(locations, kinds, strict=True):
        if kind != kinds[0]:
            raise TercetError(f"{location}: numbers, dates and dates with a time zone cannot be mixed.")
    order = sorted(range(len(times)), key=lambda row: times[row])
    for row, next_row in pairwise(order):
        if times[row] == times[next_row]:
            raise TercetError(
                f"{locations[next_row]} has the same time as {locations[row]}. Keep one row for each time."
            )
    out_of_order = sum(next_time < time for time, next_time in pairwise(times))  # type: ignore[operator]
    source.counts.repaired["rows that were out of order"] += out_of_order
    return order, [times[row] for row in order]
