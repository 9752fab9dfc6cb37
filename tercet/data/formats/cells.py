"""Tells what the text of one cell could be."""

import math
import re
from typing import Any

from ...tokenization.boundaries import HAN

POSSIBLE_COLUMN_NAME = re.compile(rf" *([A-Za-z]\w{{0,29}}|[{HAN}]{{1,4}})? *")
MISSING_VALUES = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n"))  # in lower case
LIST_SEPARATOR = re.compile("[,，、；]")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?(z|[a-z]{3}|[-+][\d:]{4,5}))?"
_DAY = (
    r"\d{4}[-/]\d\d?([-/]\d\d?)?|\d{4}\.\d\d?\.\d\d?|(\d{4}年)?\d\d?月(\d\d?日)?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    rf"|([a-z]{{3}},? )?({_MONTH} \d\d?|\d\d?[- ]{_MONTH})(,?[- ]\d{{2,4}})?|\d{{4}}-?q[1-4]"
)
DATE = re.compile(rf"({_DAY})([ T]*{_TIME}( \d{{4}})?)?|{_TIME}", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?[$€£¥￥]?(\d+([.,]\d+)*\.?|\.\d+)(e[-+]?\d+)?%?", re.IGNORECASE)  # also 1,5 and $3 and 12%

_WORD = re.compile(rf"[{HAN}\u3040-\u30ff]{{1,2}}|[^\s{HAN}\u3040-\u30ff]+")
_SENTENCE_END = re.compile(r"[.!?。！？…~～][\"'”’)）]?$")
_CLAUSE_MARK = re.compile(r"[,;!?，；。！？\n]")
_MAX_NAME_WORDS = 3
_MAX_NAME_CHARACTERS = 40


class SheetCell(str):
    """The text of a workbook's cell that holds a number, a date or a truth value."""

    value: Any


class JsonNumber(str):
    """A number with a fraction, as a JSON file spells it."""

    __slots__ = ()


def as_number(cell: object) -> float | None:
    """Return the cell as a finite number, or None."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def count_words(text: str) -> int:
    """Count the words in the start of a text. Two Chinese or Japanese characters count as one word."""
    return len(_WORD.findall(text[:200]))


def ends_a_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-2:]))


def could_be_a_name(text: str) -> bool:
    """Return whether the text is short and has no punctuation of a sentence, as the name of a column has."""
    if len(text) > _MAX_NAME_CHARACTERS or _CLAUSE_MARK.search(text) or text.endswith("."):
        return False
    return count_words(text) <= _MAX_NAME_WORDS


def plain_name(name: str) -> str:
    """Spell a column's name as the lists of usual names do: `Text A` and `textA` become `text_a`."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def mentions(name: str, usual: str) -> bool:
    """Return whether a usual name is a word of a column's name, as in `review_text`, `labels2` or `评论内容`."""
    if not usual.isascii():
        return usual in name
    return not {usual, f"{usual}s"}.isdisjoint(re.findall("[a-z]+", plain_name(name)))
