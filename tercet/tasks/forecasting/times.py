"""Reads the times of a series, and finds the regular steps that they lie on."""

import calendar
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

from ...data.formats.cells import as_number

Time = datetime | float

_DATE = re.compile(r"(\d{4})([-/.年])(\d\d?)(?:[-/.月](\d\d?)日?|月)?(?:[ T]+(\d\d?:.*))?")
_QUARTER = re.compile(r"(\d{4})-?Q([1-4])", re.IGNORECASE)
_COMPACT = re.compile(r"((?:18|19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)?")
_DAY = 86_400


def read_time(text: str) -> Time | None:
    """A number, or a date that starts with its year: 3/4/2020 may be in March or in April."""
    if (number := as_number(text)) is not None:
        return number
    if match := _QUARTER.fullmatch(text):
        return datetime(int(match[1]) or 1, 3 * int(match[2]) - 2, 1)
    if match := _DATE.fullmatch(text):
        with suppress(ValueError):
            clock = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", match[5] or "00:00"))
            found = datetime.combine(datetime(int(match[1]), int(match[3]), int(match[4] or 1)), clock)
            return found.astimezone(UTC) if found.tzinfo else found
    return None


def as_dates(times: Sequence[Time]) -> Sequence[Time]:
    """Numbers that are all like 20200131 or 202001."""
    matches = [isinstance(one, float) and _COMPACT.fullmatch(f"{one:.15g}") for one in times]
    with suppress(ValueError):
        if all(matches):
            return [datetime(int(match[1]), int(match[2]), int(match[3] or 1)) for match in matches if match]
    return times


@dataclass
class Clock:
    start: Time
    unit: str  # `months`, `seconds`, or `units` of a plain number
    step: float = 1
    month_ends: bool = False

    @classmethod
    def of(cls, times: Sequence[Time]) -> "Clock":
        """Of two or more times of one kind, in order. The step is their commonest distance."""
        clock = cls(times[0], "units")
        if dates := [one for one in times if isinstance(one, datetime)]:
            ends = all((one + timedelta(1)).day == 1 for one in dates)
            monthly = len({(ends or one.day, one.time()) for one in dates}) == 1
            clock = cls(times[0], "months" if monthly else "seconds", month_ends=ends)
        distances = sorted(clock.steps_to(later) - clock.steps_to(one) for one, later in pairwise(times))
        usual = Counter(float(f"{distance:.6g}") for distance in distances).most_common(1)[0][0]
        near = [distance for distance in distances if abs(distance / usual - 1) < 0.2]  # 1958.083 is a rounded month
        clock.step = sum(near) / len(near) if clock.unit == "units" else usual
        return clock

    def __str__(self) -> str:
        if self.unit == "seconds" and self.step % _DAY == 0:
            return f"{self.step / _DAY:g} days"
        step = float(f"{self.step:.3g}") if self.unit == "units" else self.step
        return f"{step:g} {self.unit}"

    def steps_to(self, later: Time) -> float:
        if isinstance(later, datetime) and isinstance(self.start, datetime):
            months = 12 * (later.year - self.start.year) + later.month - self.start.month
            return (months if self.unit == "months" else (later - self.start).total_seconds()) / self.step
        return (later - self.start) / self.step  # type: ignore[operator,return-value]

    def time(self, steps: int) -> str:
        if not isinstance(self.start, datetime):
            return f"{self.start + steps * self.step:.12g}"
        if self.unit == "months":
            year, month = divmod(12 * self.start.year + self.start.month - 1 + round(steps * self.step), 12)
            last = calendar.monthrange(year, month + 1)[1]
            found = self.start.replace(year, month + 1, last if self.month_ends else min(last, self.start.day))
        else:
            found = self.start + timedelta(seconds=steps * self.step)
        daily = self.unit == "months" or self.step % _DAY == 0
        return found.isoformat(" ").removesuffix(" 00:00:00" if daily else "")

    @property
    def usual_season(self) -> int:
        """The steps of a year; for daily values, of a week; for denser ones, of a day."""
        if self.unit == "seconds":
            return max(1, round(_DAY * (1 if self.step < _DAY else 7 if self.step == _DAY else 365.25) / self.step))
        return max(1, round(12 / self.step)) if self.unit == "months" else 1
