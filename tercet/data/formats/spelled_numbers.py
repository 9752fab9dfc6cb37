"""Finds the columns of a CSV or TSV file that a workbook can hold as numbers, without a change to any cell."""

import math
import re
from collections import defaultdict
from decimal import Decimal

# This leaves out 0007, +8613800138000 and the code 12E3. A spreadsheet shows 12 digits or more as 1.23E+11.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}|-?(0|[1-9][0-9]*)\.(?P<fraction>[0-9]{1,30})")
_WITH_EXPONENT = re.compile(r"-?[1-9](\.[0-9]+)?(e[-+]?|E[-+])[0-9]{1,3}")
_DIGIT = re.compile(r"\d")
_WHOLE_OR_THOUSANDS = {0, 3}  # digits after the dot: beside 950, the cell 1.020 may mean 1020


def survives_as_float(number: str) -> bool:
    """Return whether a cell of a workbook, which holds a float, keeps every digit of this number."""
    value = float(number)
    return math.isfinite(value) and Decimal(number) in (Decimal(repr(value)), Decimal(f"{value:.17g}"))


class NumberColumns:
    """Looks at every cell of a table. One id such as 0007 keeps its whole column as text, but a word does not."""

    def __init__(self) -> None:
        self._decimals: defaultdict[int, set[int]] = defaultdict(set)
        self._with_text: set[int] = set()

    def add(self, column: int, text: str) -> bool:
        """Look at a cell, and return whether it could be a number."""
        if column in self._with_text or not _DIGIT.search(text):
            return False
        plain = _PLAIN_NUMBER.fullmatch(text)
        if not (plain or _WITH_EXPONENT.fullmatch(text)) or not survives_as_float(text):
            self._with_text.add(column)
            return False
        if plain:
            self._decimals[column].add(len(plain["fraction"] or ""))
        return True

    def __contains__(self, column: int) -> bool:
        return column not in self._with_text and self._decimals[column] != _WHOLE_OR_THOUSANDS
