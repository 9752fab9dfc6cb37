"""Finds the columns of the texts and of the labels: one column of labels, or a column of 0 and 1 for each label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...data.formats.cells import MISSING_VALUES, as_number
from ...data.formats.columns import LABEL_COLUMNS, LABEL_HINTS
from ...data.formats.profiles import Column, Kind
from ...data.formats.remembered import earlier_columns
from ...data.formats.roles import GOOD_FIT, NO_FIT, POOR_FIT, Role, announce_roles, assign_roles, choose_roles
from ...data.formats.rows import SAMPLE_ROWS
from ...data.formats.table import Table
from ...data.formats.text_roles import text_roles

FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}  # in lower case
_FAIR_FIT = (POOR_FIT + GOOD_FIT) / 2


@dataclass(frozen=True)
class _Label(Role):
    may_be_constant: bool = False  # in the sample, which may be one class of a sorted file or of several files

    def fit(self, column: Column) -> float:
        if column.kind in (Kind.EMPTY, Kind.DATE, Kind.ID, Kind.NESTED):
            return NO_FIT
        if self.is_named(column) and not (column.kind is Kind.TEXT and column.has_sentences):
            return GOOD_FIT
        if column.kind is Kind.TEXT:  # in a few rows, no label need occur twice
            return POOR_FIT / 2 if column.has_sentences else POOR_FIT
        if column.distinct == 1 and not self.may_be_constant:
            return POOR_FIT
        if column.kind is Kind.NUMBER and not column.repeats:
            has_fractions = any((as_number(value.replace(",", ".")) or 0) % 1 for value in column.values)
            return GOOD_FIT if has_fractions else _FAIR_FIT
        return _FAIR_FIT if column.kind is Kind.LANGUAGE else GOOD_FIT


def choose_columns(table: Table) -> tuple[list[str], list[str]]:
    """Return the one or two columns of text, and the one or more columns of labels."""
    label = _label_role(table)
    flags = _flag_columns(table, label)
    if len(flags) < 2 and not table.source.label_columns:
        advice = ""
        if len(binary := [column.name for column in table.columns if _holds_flags(column)]) > 1:
            advice = f"If each column of 0 and 1 is a label, pass: --label_columns {table.flag_value(binary)}"
        *texts, chosen = assign_roles(table, [*text_roles(table), label], _fewer_labels, advice).values()
        return texts, [chosen]
    others = replace(table, columns=[column for column in table.columns if column.name not in flags])
    if table.source.columns:  # their numbers count all columns
        others = replace(others, source=replace(table.source, columns=table.resolve(table.source.columns)))
    roles = choose_roles(others, text_roles(others))
    announce_roles(table, {name: role for role, name in roles.items()} | dict.fromkeys(flags, "label"))
    return list(roles.values()), flags


def _label_role(table: Table) -> _Label:
    """Beside a column of categories, one named `score` may be the stars that those were made from."""
    has_categories = any(column.kind is Kind.CATEGORY and column.distinct > 1 for column in table.columns)
    names = [name for name in LABEL_COLUMNS if name != "score" or not has_categories]
    may_be_constant = table.source.one_of_several or len(table.sample) == SAMPLE_ROWS
    return _Label("label", names, kinds=(), hints=LABEL_HINTS, ranked=True, may_be_constant=may_be_constant)


def _fewer_labels(columns: Mapping[str, Column]) -> Any:
    label = columns["label"]
    return -label.distinct, label.kind is Kind.CATEGORY, -label.mean_length


def _flag_columns(table: Table, label: _Label) -> list[str]:
    """Return the columns of 0 and 1 that each stand for a label, if there is no doubt about that."""
    source = table.source
    if source.label_columns:
        return table.resolve(source.label_columns)
    if source.columns:
        return []
    if earlier := [column["name"] for column in earlier_columns(source, ["label"]) if column["role"] == "label"]:
        return earlier if {column.name for column in table.columns} >= set(earlier) else []
    flags = [column for column in table.columns if _holds_flags(column)]
    rivals = [column for column in table.columns if column not in flags and label.score(column) >= GOOD_FIT]
    singled_out = [column for column in flags if label.is_named(column) or label.is_hinted(column)]
    if rivals or len(singled_out) == 1 or any(map(label.is_named, flags)):
        return []
    are_exclusive = all(
        sum(FLAGS.get(str(cell).strip().lower(), False) for cell in cells) == 1
        for cells in zip(*(column.cells for column in flags), strict=True)
    )
    return [column.name for column in flags] if len(flags) > 2 or are_exclusive else []


def _holds_flags(column: Column) -> bool:
    known = {value.lower() for value in column.values} - MISSING_VALUES
    return bool(known) and known <= FLAGS.keys()
