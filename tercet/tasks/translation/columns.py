"""Finds the columns of the source and the target, and keeps one direction over all the files of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...data.cells import plain_name
from ...data.formats.csv import CSV
from ...data.formats.parallel_text import TRANSLATION_FORMATS, normalize_language
from ...data.formats.registry import find_format
from ...data.readers.layouts import CHOSEN_COLUMNS, alpaca_fields
from ...data.tables.columns import Column, Kind
from ...data.tables.roles import (
    NO_FIT,
    POOR_FIT,
    Role,
    announce_roles,
    ask,
    assign_roles,
    choose_roles,
    earlier_columns,
    find_roles,
)
from ...data.tables.table import Table

SUMMARY_COLUMNS = ("summary", "highlights", "摘要")
_SOURCE_COLUMNS = ("src", "input", "document", "article", "dialogue", "content", "text", "question", "prompt", "原文")
_TARGET_COLUMNS = ("tgt", "trg", "output", "translation", "answer", "completion", "result", "译文", *SUMMARY_COLUMNS)
_LANGUAGES = (
    *("en eng english 英文 英语", "zh cn cmn zho chinese 中文 汉语", "de deu german 德语", "fr fra french 法语"),
    *("es spa spanish", "ru rus russian 俄语", "ja jpn japanese 日文 日语", "ko kor korean 韩语"),
    *("pt por portuguese", "it ita italian", "ar ara arabic", "nl nld dutch"),
)
_LANGUAGE_CODES = {name: names.split()[0] for names in _LANGUAGES for name in names.split()}
HEADER_NAMES = ("id", "source", "target", *_SOURCE_COLUMNS, *_TARGET_COLUMNS, *_LANGUAGE_CODES)
_SIDES = ("source", "target")
_MIN_MEASUREMENTS = 4  # fewer rows of numbers do not show what they are
_NOT_TEXT = (Kind.ID, Kind.NUMBER, Kind.DATE)


@dataclass(frozen=True)
class _Side(Role):
    """The source or the target. A column that is named after a language fits both."""

    takes_numbers: bool = False

    def fit(self, column: Column) -> float:
        if column.kind in _NOT_TEXT:
            return POOR_FIT if self.takes_numbers else NO_FIT
        return super().fit(column)


def pair_columns(table: Table) -> tuple[list[str], str]:
    """Return the columns whose texts make up the source, and the column of the target."""
    if fields := _alpaca_columns(table, [column.name for column in table.columns]):
        prompt, output = fields
        announce_roles(table, dict(zip(prompt, ("instruction", "input"), strict=False)) | {output: "target"})
        return fields
    table, roles = _with_languages_resolved(table), _roles(table)
    source, target = map(table.column, choose_roles(table, roles).values())
    is_named = all(role.is_named(one) or role.is_hinted(one) for role, one in zip(roles, (source, target), strict=True))
    if not (is_named or table.source.columns or _earlier_names(table)) and (doubt := _doubt(table, source, target)):
        raise ask(table, roles, f"expected a source and a target, but {doubt}", [[source.name, target.name]])
    announce_roles(table, {source.name: "source", target.name: "target"})
    return [source.name], target.name


def source_columns(table: Table) -> list[str]:
    """Return the columns whose texts make up the source, in a table that may lack the target."""
    if len(table.columns) < 2 and not table.source.columns:
        return [column.name for column in table.columns]
    if fields := _alpaca_columns(table, [*(column.name for column in table.columns), "output"]):
        return fields[0]
    table = _with_languages_resolved(table)
    source, target = _roles(table)
    if given := table.source.columns:
        (chosen, *_) = table.resolve(given)
    elif (pair := find_roles(table, [source, target])) and table.column(pair["source"]).kind is Kind.TEXT:
        chosen = pair["source"]
    else:
        return list(assign_roles(table, [replace(source, takes_numbers=False)]).values())
    announce_roles(table, {chosen: "source"})
    return [chosen]


def usual_name(name: str) -> str | None:
    """Return a usual name of a column, or the code of the language that it names. For any other name, None."""
    language = _language_of(name)
    return language if language in _LANGUAGE_CODES else name if name in HEADER_NAMES else None


def _alpaca_columns(table: Table, names: Sequence[str]) -> tuple[list[str], str] | None:
    """Return Alpaca's columns, unless the user has chosen others, now or when the model was trained."""
    if table.source.columns or _earlier_names(table)[:1] in ([name] for name in names):
        return None
    return alpaca_fields(dict.fromkeys(names))


def _roles(table: Table) -> list[_Side]:
    names = [column.name for column in table.columns]
    is_memory = find_format(table.source) in TRANSLATION_FORMATS
    languages = [plain_name(name) for name in names if is_memory or _language_of(name) in _LANGUAGE_CODES]
    fallback = (Kind.CATEGORY, Kind.LIST)
    numbers = _maps_numbers(table.columns)
    return [
        _Side("source", (*_SOURCE_COLUMNS, *languages), fallback=fallback, hints=("source",), takes_numbers=numbers),
        _Side(
            "target",
            (*_TARGET_COLUMNS, *CHOSEN_COLUMNS, *languages),
            fallback=fallback,
            hints=("target",),
            takes_numbers=numbers,
        ),
    ]


def _doubt(table: Table, source: Column, target: Column) -> str | None:
    """Say why two columns do not look like pairs, as those of a log, of indented code or of measurements do not."""
    cells = [
        (str(one or "").strip(), str(other or "").strip())
        for one, other in zip(source.cells, target.cells, strict=True)
    ]
    pairs = set(filter(all, cells))
    if sum(map(all, cells)) < sum(not one and bool(other) for one, other in cells):
        return "most rows have nothing in the source's column"
    if source.kind is not Kind.TEXT and len(pairs) > 1.5 * len(dict(pairs)):
        return "the same few sources have many different targets"
    if source.kind in _NOT_TEXT and target.kind in _NOT_TEXT:
        are_whole = all(text.isdecimal() for pair in pairs for text in pair) and find_format(table.source) is not CSV
        are_measurements = source.kind is Kind.NUMBER and not are_whole and len(cells) >= _MIN_MEASUREMENTS
        are_alike = source.kind is target.kind and not are_measurements
        return None if are_alike and source.name == "1" else "no column holds text"
    if source.has_sentences and target.has_sentences:
        return None
    if len(table.columns) > 2 and any(column.kind is Kind.DATE for column in table.columns):
        return None if source.script != target.script else "this looks like a log"
    if source.kind is Kind.DATE and all(":" in one for one, _ in pairs):
        return "this looks like a log"
    is_plain_pair = len(table.columns) == 2 and source.name == "1"
    if Kind.CATEGORY in (source.kind, target.kind) and not (is_plain_pair or source.has_sentences):
        return None if source.script != target.script else "these look like names and categories"
    return None


def _maps_numbers(columns: Sequence[Column]) -> bool:
    """Return whether numbers or dates are what is to be learnt, as in a file of sums, and not an id or a score.

    That needs a table of two columns. If one of them is a text, the table has no header and no id, and its first
    column is no label.
    """
    if len(columns) != 2:
        return False
    first, second = columns
    if first.kind in _NOT_TEXT and second.kind in _NOT_TEXT:
        return True
    return first.name == "1" and Kind.ID not in (first.kind, second.kind) and not first.repeats


def _with_languages_resolved(table: Table) -> Table:
    """Choose the columns by language, if --columns or the earlier columns name languages in another spelling.

    So `en` finds `en-US`, and a file headed `German,English` is read in the direction of one headed `en,de`.
    """
    names = [column.name for column in table.columns]
    wanted = table.source.columns or _earlier_names(table)
    found = []
    for one in wanted:
        same_tag = [name for name in names if normalize_language(name) == normalize_language(one)]
        found.append(same_tag or [name for name in names if _language_of(name) == _language_of(one)])
    chosen = [matches[0] for matches in found if len(matches) == 1]
    is_by_position = not table.source.columns and any(name.isdecimal() for name in wanted)
    if is_by_position or len(set(chosen)) != (len(table.source.columns) or len(_SIDES)):
        return table
    return replace(table, source=replace(table.source, columns=chosen))


def _earlier_names(table: Table) -> list[str]:
    """Return the source's and the target's column of the model, or else of the run's first table."""
    names = {column["role"]: column["name"] for column in earlier_columns(table.source, _SIDES)}
    return [names[side] for side in _SIDES] if names.keys() >= set(_SIDES) else []


def _language_of(name: str) -> str:
    """Return `zh` for `Chinese`, `中文` and `zh_CN`. A name that is no language tag is returned as it is."""
    base, _, region = normalize_language(name).partition("-")
    is_tag = len(base) <= 3 and len(region.partition("-")[0]) in (2, 4) and region != "id"
    language = base if is_tag or not region else name
    return _LANGUAGE_CODES.get(language, language)
