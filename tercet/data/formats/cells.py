"""Tells what the text of one cell could be."""

import ast
import json
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...tokenization.boundaries import HAN
from .error_values import ERROR_VALUES

MISSING_VALUES = ERROR_VALUES | {"", "na", "n/a", "nan", "null", "none", "-", "?", "\\n"}  # in lower case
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
_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)
_ITEM_WITHOUT_COMMA = re.compile(r"""('[^']*'|"[^"]*"|[-\d.]+)\s*""")
_MAX_CONTAINER_CHARACTERS = 100_000
_MAX_NAME_WORDS = 3
_MAX_NAME_CHARACTERS = 40


class SheetCell(str):
    """The text of a workbook's cell whose own value is something else, such as a number or a date."""

    value: Any


class JsonNumber(str):
    """A number as a file spells it. From a JSON file, only a number with a fraction is read as one."""

    __slots__ = ()


def as_number(cell: object) -> float | None:
    """Return the cell as a finite number, or None."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def parse_container(cell: Any) -> Any:
    """Return the list or dict that a cell spells as JSON, Python or NumPy print one. Any other cell stays as it is."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}") or len(cell) > _MAX_CONTAINER_CHARACTERS:
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    inside = cell[1:-1].strip()
    if not _ITEM_WITHOUT_COMMA.sub("", inside):  # NumPy prints no commas, and Python would join such strings
        return [item[1:-1] if item[0] in "'\"" else item for item in _ITEM_WITHOUT_COMMA.findall(inside)]
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if isinstance(parsed := ast.literal_eval(_NUMPY_ARRAY.sub(r"\1", cell)), list | dict):
            return parsed
    return cell


def as_labels(names: Sequence[str]) -> str | tuple[str, ...]:
    """Return one label as a string, so that data with one label in every row trains a single-label model."""
    return names[0] if len(names) == 1 and not LIST_SEPARATOR.search(names[0]) else tuple(names)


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
