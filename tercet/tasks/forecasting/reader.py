"""Reads a numeric series: a table with a column of times, and one or more columns of numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from ...data.formats.cells import as_number, read_cells
from ...data.formats.objects import OBJECT_EXTENSIONS
from ...data.formats.rows import Row, read_rows, top_rows
from ...data.sources.source import Source
from ...errors import TercetError
from .times import Clock, Time, as_dates, read_time

_TIMES = ("date", "datetime", "timestamp", "time", "ds", "day", "week", "year", "month", "日期", "时间")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
# Also 1,5 and $3 and 7 kg: their column is meant as a channel, and is refused rather than passed over.
_LIKE_A_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]*(e[-+]?\d+)?\D{0,4}", re.IGNORECASE)
_LARGEST = 1e18  # whose square fp32 can hold


@dataclass
class Series:
    channels: list[str]
    values: np.ndarray  # (steps, channels), NaN where one is missing
    clock: Clock

    def check_for(self, channels: Sequence[str], step: str, where: Source) -> None:
        """That it is of the kind that a model was trained on."""
        by_place = where.columns or any(name.isdecimal() for name in (*channels, *self.channels))
        if len(self.channels) != len(channels) or not (by_place or self.channels == list(channels)):
            wanted, found = (", ".join(names) for names in (channels, self.channels))
            raise TercetError(f"The model reads {wanted}, but {where} has {found}. Choose with --columns TIME,A,B.")
        if step and str(self.clock) != step:
            raise TercetError(f"The model was trained on steps of {step}, but those of {where} are {self.clock}.")


def read_series(source: Source, known_channels: Sequence[str] = ()) -> Series:
    """The rows are put in order. Where steps are absent, their values count as missing."""
    if source.one_of_several:
        raise TercetError("A series is one file. Join the files, with a column for each channel.")
    top, rows = top_rows(source, _rows(source), 1000)
    when, *channels = top[0].choose(source.columns) or _columns(top, known_channels)
    if not channels:
        raise TercetError(f"{source} needs a column of times and one of numbers. Name them with --columns TIME,VALUE.")
    source.say(f"column {when} is the time, and the values are in {', '.join(channels)}")
    points = list(source.each(lambda row: (row.where, _time(row, when), [_value(row, one) for one in channels]), rows))
    if len(points) < 2:
        raise TercetError(f"{source} holds fewer than two times.")
    places, read, values = zip(*points, strict=True)
    order, times = _in_order(source, places, as_dates(read))
    clock = Clock.of(times)
    steps = np.array([clock.steps_to(time) for time in times])
    if len(between := np.flatnonzero(np.abs(steps - steps.round()) > 0.1)):
        raise TercetError(
            f"{places[order[between[0]]]}: this time lies between the steps of {clock}. Resample the series."
        )
    if steps[-1] >= 2 * len(steps):
        after = places[order[np.diff(steps).argmax()]]
        raise TercetError(f"Most steps of {clock} have no row. The longest gap follows {after}.")
    grid = np.full((round(steps[-1]) + 1, len(channels)), np.nan, np.float32)
    grid[steps.round().astype(int)] = np.array(values)[order]
    source.counts.repaired["missing values, read as the last known one and never scored"] += int(np.isnan(grid).sum())
    return Series(channels, grid, clock)


def _rows(source: Source) -> Iterator[Row]:
    """A header may have any names, so it is known as the fullest row above the first number or date."""
    if source.extension in OBJECT_EXTENSIONS:
        yield from read_rows(source)
        return
    lines = (line for line in read_cells(source) if any(map(str.strip, line[1])))
    names: list[str] = []
    for first in lines:
        if sum(map(bool, first[1])) > 1 and any(read_time(cell.strip()) is not None for cell in first[1]):
            break
        names = max(names, [cell.strip().lower() for cell in first[1]], key=lambda cells: sum(map(bool, cells)))
    else:
        return
    if len(names) < len(first[1]) or len(set(names)) < len(names):
        names = [str(number + 1) for number in range(len(first[1]))]

    def row(line: tuple[int, list[str]]) -> Row:
        number, cells = line
        if any(map(str.strip, cells[len(names) :])):
            raise TercetError(f"{source}, line {number}: {len(cells)} columns, but the first row has {len(names)}.")
        return Row(f"{source}, line {number}", dict(zip(names, chain(cells, [""] * len(names)), strict=False)))

    yield from source.each(row, chain([first], lines))


def _columns(top: list[Row], known_channels: Sequence[str]) -> list[str]:
    """The time by its name or in first place, and every other column that has a number near its top."""
    when = top[0].find(_TIMES) or next(iter(top[0].cells))
    if known_channels and all(name in top[0].cells and name != when for name in known_channels):
        return [when, *known_channels]
    others = [name for name in top[0].cells if name not in (when, "", "id", "index")]
    return [when, *(name for name in others if any(_LIKE_A_NUMBER.fullmatch(str(row.cells.get(name))) for row in top))]


def _time(row: Row, column: str) -> Time:
    if (time := read_time(text := str(row.get(column)).strip())) is None:
        raise TercetError(f"{row.where}: cannot read the time {text[:40]!r}. Write it as 2020-01-31, or as a number.")
    return time


def _value(row: Row, column: str) -> float:
    if (text := str(row.cells.get(column, "")).strip()).lower() in _MISSING:
        return np.nan
    if (number := as_number(text)) is None or abs(number) > _LARGEST:
        raise TercetError(f"{row.where}: {text[:40]!r} in column {column} is not a number of a usable size.")
    return number


def _in_order(source: Source, places: Sequence[str], times: Sequence[Time]) -> tuple[list[int], list[Time]]:
    kinds = [(type(time), getattr(time, "tzinfo", None)) for time in times]
    if odd := next((place for place, kind in zip(places, kinds, strict=True) if kind != kinds[0]), None):
        raise TercetError(f"{odd}: numbers, dates and dates with a time zone cannot be mixed.")
    order = sorted(range(len(times)), key=lambda row: times[row])
    for one, other in pairwise(order):
        if times[one] == times[other]:
            raise TercetError(f"{places[other]} has the same time as {places[one]}. Keep one row for each time.")
    source.counts.repaired["rows that were out of order"] += sum(later < one for one, later in pairwise(times))  # type: ignore[operator]
    return order, [times[row] for row in order]
