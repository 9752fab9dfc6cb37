"""Parses the times of a series, and finds the regular step between them."""

import calendar
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

from ...data.cells import as_number

Time = datetime | float

_DATE = re.compile(r"(\d{4})([-/.年])(\d\d?)(?:[-/.月](\d\d?)日?|月)?(?:[ T]+(\d\d?:.*))?")
_QUARTER = re.compile(r"(\d{4})-?Q([1-4])", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"((?:18|19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)?")
_DAY_SECONDS = 86_400


def parse_time(text: str) -> Time | None:
    """Parse a number, or a date that starts with its year. 3/4/2020 gives None: it may be in March or in April."""
    if (number := as_number(text)) is not None:
        return number
    if match := _QUARTER.fullmatch(text):
        return datetime(int(match[1]) or 1, 3 * int(match[2]) - 2, 1)
    if match := _DATE.fullmatch(text):
        with suppress(ValueError):
            time_of_day = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", match[5] or "00:00"))
            parsed = datetime.combine(datetime(int(match[1]), int(match[3]), int(match[4] or 1)), time_of_day)
            return parsed.astimezone(UTC) if parsed.tzinfo else parsed
    return None


def to_dates_if_compact(times: Sequence[Time]) -> Sequence[Time]:
    """Convert the times to dates if all of them are numbers like 20200131 or 202001."""
    matches = [isinstance(value, float) and _COMPACT_DATE.fullmatch(f"{value:.15g}") for value in times]
    with suppress(ValueError):
        if all(matches):
            return [datetime(int(match[1]), int(match[2]), int(match[3] or 1)) for match in matches if match]
    return times


@dataclass
class Clock:
    """Converts between the times of a series and its step numbers."""

    start: Time
    unit: str  # `months`, `seconds`, or `units` if the times are plain numbers
    step: float = 1
    month_ends: bool = False  # whether every time is the last day of its month

    @classmethod
    def from_times(cls, times: Sequence[Time]) -> "Clock":
        """Make the clock for two or more sorted times of one type. The step is their most common distance."""
        clock = cls(times[0], "units")
        if dates := [value for value in times if isinstance(value, datetime)]:
            month_ends = all((date + timedelta(days=1)).day == 1 for date in dates)
            same_day = month_ends or len({date.day for date in dates}) == 1
            is_monthly = same_day and len({date.time() for date in dates}) == 1
            clock = cls(times[0], "months" if is_monthly else "seconds", month_ends=month_ends)
        distances = sorted(clock.steps_to(later) - clock.steps_to(earlier) for earlier, later in pairwise(times))
        clock.step = Counter(float(f"{distance:.6g}") for distance in distances).most_common(1)[0][0]
        if clock.unit == "units":  # numbers may be rounded, as 1958.083 is for a month, so take the mean
            similar = [distance for distance in distances if abs(distance / clock.step - 1) < 0.2]
            clock.step = sum(similar) / len(similar)
        return clock

    def __str__(self) -> str:
        if self.unit == "seconds" and self.step % _DAY_SECONDS == 0:
            return f"{self.step / _DAY_SECONDS:g} days"
        step = float(f"{self.step:.3g}") if self.unit == "units" else self.step
        return f"{step:g} {self.unit}"

    def steps_to(self, later: Time) -> float:
        """Return the number of steps from the start to `later`."""
        if isinstance(later, datetime) and isinstance(self.start, datetime):
            months = 12 * (later.year - self.start.year) + later.month - self.start.month
            return (months if self.unit == "months" else (later - self.start).total_seconds()) / self.step
        return (later - self.start) / self.step  # type: ignore[operator,return-value]

    def time(self, steps: int) -> str:
        """Return the time that is `steps` after the start, as text."""
        if not isinstance(self.start, datetime):
            return f"{self.start + steps * self.step:.12g}"
        if self.unit == "months":
            year, month = divmod(12 * self.start.year + self.start.month - 1 + round(steps * self.step), 12)
            last_day = calendar.monthrange(year, month + 1)[1]
            date = self.start.replace(year, month + 1, last_day if self.month_ends else min(last_day, self.start.day))
        else:
            date = self.start + timedelta(seconds=steps * self.step)
        in_whole_days = self.unit == "months" or self.step % _DAY_SECONDS == 0
        return date.isoformat(" ").removesuffix(" 00:00:00" if in_whole_days else "")

    @property
    def usual_season(self) -> int:
        """Return the number of steps in a year. For daily values the season is a week, and for denser values a day."""
        if self.unit == "units":
            return 1
        if self.unit == "months":
            return max(1, round(12 / self.step))
        days = 365.25
        if self.step == _DAY_SECONDS:
            days = 7
        elif self.step < _DAY_SECONDS:
            days = 1
        return max(1, round(_DAY_SECONDS * days / self.step))
