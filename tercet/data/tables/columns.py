"""Finds what a column holds, from a sample of its cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..cells import (
    DATE,
    LIST_SEPARATOR,
    MISSING_VALUES,
    NUMBER,
    count_words,
    ends_a_sentence,
    is_error_value,
    plain_name,
)

_JUDGED_CELLS = 100  # the shape of a column's cells is judged from about this many, spread over the sample
_MIN_IDS = 4  # fewer different values may be labels
_FIRST_LABELS = 10
_FORMULA_CHARACTERS = 16
_SCRIPTS = {"CJK": "Han", "HIRAGANA": "Kana", "KATAKANA": "Kana"}

_ID_NAME = re.compile(r"(.*[_#])?(u?u?id|guid|idx)|index|no\.?|nr\.?|#|unnamed:_0|.*(序号|编号|单号|[^a-z]id)")
_CODE = re.compile(r"(?=.*\d)[A-Za-z\d_#:./-]+|[\da-f]{8,}|https?://\S+|\S+@\S+\.\w+")
_BRACKETED_LIST = re.compile(r"\[\s*((\d[\d.]*|'[^']*'|\"[^\"]*\")[,\s]*)*+\]")
LANGUAGE_CODE = re.compile(
    "(ar|bg|bn|cs|da|de|el|en|es|fa|fi|fr|he|hi|hu|id|it|ja|ko|ms|nl|pl|pt|ro|ru|sv|sw|th|tr|uk|ur|vi|zh|cn"
    "|ara|cmn|deu|eng|fra|ita|jpn|kor|nld|por|rus|spa|yue|zho)([-_][a-z]{2,4})?",
    re.IGNORECASE,
)


class Kind(StrEnum):
    EMPTY = "empty"
    ID = "id"  # also a row number, or an address on the web
    DATE = "date"
    NUMBER = "number"
    CATEGORY = "category"
    LIST = "list"  # a list of categories, numbers or strings
    LANGUAGE = "language code"
    TEXT = "text"
    NESTED = "nested"  # objects, or lists of objects or of lists


@dataclass(frozen=True)
class Column:
    """Holds one column of a table, with the cells of its first rows."""

    name: str  # its key in `Row.cells`
    number: int  # from 1
    cells: Sequence[Any]  # one for each row of the sample; None where a row lacks the column or has an error

    @cached_property
    def values(self) -> list[str]:
        """The cells that hold a value, as text. An error such as #N/A is no value."""
        texts = (str(cell).strip() for cell in self.cells if cell is not None)
        return [text for text in texts if text and not is_error_value(text)]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.values))

    @cached_property
    def mean_length(self) -> float:
        return fmean(map(len, self.values or [""]))

    @property
    def repeats(self) -> bool:
        """Whether the values come again and again, as labels do."""
        return self.distinct <= 0.7 * len(self.values)

    @cached_property
    def has_sentences(self) -> bool:
        """Whether most values are sentences, and not words or names."""
        return self._share(lambda text: ends_a_sentence(text) or count_words(text) > 3) >= 0.5

    @property
    def is_formula(self) -> bool:
        """Whether all values begin with the same words, as a licence or a credit does."""
        return len({text[:_FORMULA_CHARACTERS] for text in self.values}) == 1 < self.distinct

    @cached_property
    def kind(self) -> Kind:
        containers = [cell for cell in self.cells if isinstance(cell, list | tuple | Mapping)]
        if containers:
            return Kind.LIST if all(map(_is_flat_list, containers)) else Kind.NESTED
        if not self.values:
            return Kind.EMPTY
        if self._is_mostly(DATE):
            return Kind.DATE
        if self._holds_ids():
            return Kind.ID
        if self._is_mostly(NUMBER):
            return Kind.NUMBER
        if self._is_mostly(_BRACKETED_LIST):
            return Kind.LIST
        if self._share(LANGUAGE_CODE.fullmatch) == 1:
            return Kind.LANGUAGE
        if self._share(ends_a_sentence) < 0.5 and are_joined_categories(self.values):
            return Kind.LIST
        return Kind.CATEGORY if self._holds_categories() else Kind.TEXT

    @cached_property
    def script(self) -> str | None:
        """The main script of a column of words, such as Latin, Han, Kana, Hangul or Cyrillic."""
        if self.kind not in (Kind.TEXT, Kind.CATEGORY):
            return None
        return main_script("".join(text[:40] for text in self._spread))

    @cached_property
    def _spread(self) -> list[str]:
        return self.values[:: 1 + len(self.values) // _JUDGED_CELLS]

    def _share(self, test: Callable[[str], object]) -> float:
        return sum(1 for text in self._spread if test(text)) / max(1, len(self._spread))

    def _is_mostly(self, pattern: re.Pattern[str]) -> bool:
        """Return whether nine in ten values match, not counting those such as NA."""
        known = [text for text in self._spread if text.lower() not in MISSING_VALUES]
        return bool(known) and sum(1 for text in known if pattern.fullmatch(text)) >= 0.9 * len(known)

    def _holds_ids(self) -> bool:
        if _ID_NAME.fullmatch(plain_name(self.name)) and not self.has_sentences and self._share(str.isascii) == 1:
            return self._share(lambda text: " " in text) < 0.5  # a column `id` may also hold Indonesian
        if self.distinct < max(_MIN_IDS, 0.9 * len(self.values)):
            return False
        if all(text.isdecimal() and len(text) < 100 for text in self.values):
            counts_up = sum(int(later) - int(earlier) == 1 for earlier, later in pairwise(self.values))
            return counts_up >= 0.7 * (len(self.values) - 1) or min(map(len, self.values)) >= 6
        return self._is_mostly(_CODE) and not self._is_mostly(NUMBER)

    def _holds_categories(self) -> bool:
        if not self.has_sentences:  # among the first labels of a sheet, few have come again
            is_begun = len(self.values) < len(self.cells) / 3 and self.distinct < max(len(self.values), _FIRST_LABELS)
            return self.repeats or is_begun
        is_phrase = self._share(lambda text: not ends_a_sentence(text) and count_words(text) <= 8) >= 0.9
        return is_phrase and self.distinct <= len(self.values) / 10


def main_script(text: str) -> str | None:
    """Return the script of most letters. A Chinese character counts as three letters, and a kana as ten."""
    scripts: Counter[str] = Counter()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        first_word = unicodedata.name(letter, "Other").split()[0]
        script = _SCRIPTS.get(first_word, first_word.capitalize())
        scripts[script] += count * {"Han": 3, "Kana": 10}.get(script, 1)
    return max(scripts, key=scripts.__getitem__, default=None)


def are_joined_categories(values: Sequence[str]) -> bool:
    """Return whether values such as `a,b` are lists: most of their parts also occur alone, or beside other parts."""
    lists = {frozenset(filter(None, map(str.strip, LIST_SEPARATOR.split(value)))) for value in set(values)}
    uses = Counter(part for parts in lists for part in parts)
    joined = {part for parts in lists if len(parts) > 1 for part in parts}
    if not joined or len(uses) > len(values) / 2 or fmean(map(count_words, uses)) > 3:
        return False
    return sum(uses[part] > 1 for part in joined) > len(joined) / 2


def _is_flat_list(cell: object) -> bool:
    return isinstance(cell, list | tuple) and not any(isinstance(item, list | tuple | Mapping) for item in cell)
