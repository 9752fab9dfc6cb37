"""Makes the demo's corpus: dates in digits, and the same dates in Chinese."""

import random
from datetime import date, timedelta

from .reader import Pair

FIRST_DAY = date(1950, 1, 1)
LAST_DAY = date(2049, 12, 31)
SHOWN_DAY = date(2026, 6, 12)
_DIGITS = "〇一二三四五六七八九"


def in_chinese(day: date) -> str:
    """Write a date in Chinese: 2026-6-12 is 二〇二六年六月十二日."""
    year = "".join(_DIGITS[int(digit)] for digit in str(day.year))
    return f"{year}年{_chinese_number(day.month)}月{_chinese_number(day.day)}日"


def _chinese_number(value: int) -> str:
    tens, units = divmod(value, 10)
    return (_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "") + (_DIGITS[units] if units else "")


def in_digits(day: date, generator: random.Random) -> str:
    """Write a date in a random way: one of three separators, a long or short year, with or without leading zeros."""
    year = str(day.year)[generator.choice((0, 2)) :]
    width = generator.choice((1, 2))
    return generator.choice("-/.").join([year, f"{day.month:0{width}}", f"{day.day:0{width}}"])


def date_corpus(sizes: tuple[int, ...], seed: int) -> list[list[Pair]]:
    """Return splits of the given sizes. No date is in two splits, in any spelling, and `SHOWN_DAY` is in none."""
    generator = random.Random(seed)
    days = [FIRST_DAY + timedelta(offset) for offset in range((LAST_DAY - FIRST_DAY).days + 1)]
    days.remove(SHOWN_DAY)
    generator.shuffle(days)
    pairs = (Pair(in_digits(day, generator), in_chinese(day)) for day in days)
    return [[next(pairs) for _ in range(size)] for size in sizes]
