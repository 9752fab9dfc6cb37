"""Tells what one cell's text holds: a missing value, a number, a date, a list, a name or an entity's tag."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..tokenization.boundaries import HAN

# A spreadsheet shows these where a formula has failed. They are listed, since a label such as #WOW! looks the same.
_BY_LANGUAGE = {
    "English": "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! "
    "#UNKNOWN! #EXTERNAL! #PYTHON! #TIMEOUT! #GETTING_DATA #ERROR!",
    "Czech": "#NENÍ_K_DISPOZICI #DĚLENÍ_NULOU! #HODNOTA! #ODKAZ! #NÁZEV? #ČÍSLO!",
    "Danish and Norwegian": "#I/T #DIVISION/0! #VÆRDI! #VERDI! #REFERENCE! #NAVN?",
    "Dutch": "#N/B #DEEL/0! #WAARDE! #VERW! #NAAM? #GETAL! #LEEG!",
    "French": "#VALEUR! #NOM? #NOMBRE! #NUL!",
    "German": "#NV #WERT! #BEZUG! #ZAHL! #ÜBERLAUF!",
    "Italian and Portuguese": "#N/D #VALORE! #VALOR! #RIF! #NOME? #NÚM! #NULLO! #NULO!",
    "Polish": "#N/D! #DZIEL/0! #ARG! #ADR! #NAZWA? #LICZBA! #ZERO!",
    "Russian": "#Н/Д #ДЕЛ/0! #ЗНАЧ! #ССЫЛКА! #ИМЯ? #ЧИСЛО! #ПУСТО!",
    "Spanish": "#¡DIV/0! #¡VALOR! #¡REF! #¿NOMBRE? #¡NUM! #¡NULO!",
    "Swedish": "#SAKNAS! #VÄRDEFEL! #REFERENS! #NAMN? #OGILTIGT!",
    "Turkish": "#YOK #SAYI/0! #DEĞER! #BAŞV! #AD? #SAYI! #BOŞ!",
}
_OF_LIBREOFFICE = [f"Err:{number}" for number in range(501, 541)]
_MAX_ERROR_CHARACTERS = 30
ERROR_VALUES = frozenset(map(str.lower, [*" ".join(_BY_LANGUAGE.values()).split(), *_OF_LIBREOFFICE]))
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

OUTSIDE = "O"
UNTYPED = "WORD"  # the entity type of a tag that has none, as in word segmentation
_PREFIXED = re.compile(r"(?P<position>[BIEMSLU])(?:[-_](?P<type>.+))?", re.IGNORECASE)
_SUFFIXED = re.compile(r"(?P<type>.+)[-_](?P<position>[BIEMSLU])")


class SheetCell(str):
    """Holds the text of a workbook's cell, and the cell's own `value`, such as a number or a date."""

    value: Any


class JsonNumber(str):
    """Holds a number as a file spells it. The JSON reader uses this type only for numbers with a fraction."""

    __slots__ = ()


def is_error_value(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) < _MAX_ERROR_CHARACTERS and cell.strip().lower() in ERROR_VALUES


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


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str] | None:
    """Return a tag's position and its entity type, such as ("B", "PER"). A tag of no scheme, like NOUN, gives None."""
    if tag.upper() == OUTSIDE:
        return OUTSIDE, ""
    match = _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)
    return (match["position"].upper(), match["type"] or UNTYPED) if match else None


def follow_a_scheme(tags: Iterable[str]) -> bool:
    """Return whether most tags mark where entities begin. A few prove nothing: a part of speech may be S or M."""
    inside = [split_tag(tag) for tag in tags if tag.upper() != OUTSIDE]
    return inside.count(None) <= len(inside) / 2
