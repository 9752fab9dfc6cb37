"""Chooses the columns of texts and of labels. A choice needs evidence, and where two fit the user is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...data.cells import MISSING_VALUES, as_number, ends_a_sentence, mentions, parse_container
from ...data.tables.columns import Column, Kind
from ...data.tables.fields import names_splits
from ...data.tables.roles import (
    GOOD_FIT,
    LABEL_COLUMNS,
    LABEL_HINTS,
    NO_FIT,
    POOR_FIT,
    SCORE_NAMES,
    Role,
    announce_roles,
    ask,
    choose_roles,
    earlier_columns,
    text_roles,
)
from ...data.tables.table import SAMPLE_ROWS, Table
from ...errors import TercetError

FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}  # in lower case
LOG_LEVELS = frozenset(("trace", "debug", "info", "notice", "warn", "warning", "error", "critical", "fatal"))
_FAIR_FIT = (POOR_FIT + GOOD_FIT) / 2
_TYPE_WORDS = ("type", "kind", "reason", "annotation", "类型", "种类", "原因", "标注")  # weaker than `LABEL_HINTS`
_SPARSE = 0.7  # a column with a smaller share of the values of another is only partly filled
_FEW_ROWS = 20  # in fewer rows, few labels need occur twice


@dataclass(frozen=True)
class _Label(Role):
    may_be_constant: bool = False  # in the sample, which may be one class of a sorted file or of several files
    is_prodigy: bool = False  # whose `answer` says whether the annotation holds

    def fit(self, column: Column) -> float:
        if holds_named_flags(column):
            return GOOD_FIT
        if names_splits(column) or (self.is_prodigy and (column.name == "answer" or column.name.startswith("_"))):
            return NO_FIT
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
        roles = [*text_roles(table), label]
        try:
            chosen = choose_roles(table, roles, _fewer_labels)
        except TercetError as error:
            binary = [column.name for column in table.columns if _holds_flags(column)]
            lines = table.suggest([binary], "label_columns") if len(binary) > 1 else []
            advice = [f"If each column of 0 and 1 is a label, pass: {line}" for line in lines]
            raise TercetError("\n".join([str(error), *advice])) from None
        earlier = {(column["role"], column["name"]) for column in earlier_columns(table.source, ["label"])}
        if not table.source.columns and not earlier >= set(chosen.items()):
            _require_text(table, roles, chosen)
            chosen["label"] = _settle_label(table, roles, chosen)
        announce_roles(table, {name: role for role, name in chosen.items()})
        *texts, name = chosen.values()
        return texts, [name]
    others = replace(table, columns=[column for column in table.columns if column.name not in flags])
    if table.source.columns:  # their numbers count all columns
        others = replace(others, source=replace(table.source, columns=table.resolve(table.source.columns)))
    chosen = choose_roles(others, text_roles(others))
    if not table.source.columns:
        _require_text(others, text_roles(others), chosen)
    announce_roles(table, {name: role for role, name in chosen.items()} | dict.fromkeys(flags, "label"))
    return list(chosen.values()), flags


def _require_text(table: Table, roles: Sequence[Role], chosen: Mapping[str, str]) -> None:
    """Refuse a column that is the text only because no column holds one."""
    text = table.column(chosen["text"])
    has_some_sentences = sum(map(ends_a_sentence, text.values)) > len(text.values) / 10
    if roles[0].is_named(text) or roles[0].is_hinted(text) or text.has_sentences or has_some_sentences:
        return
    if text.kind is not Kind.TEXT:
        raise ask(table, roles, "no column holds text", [])
    label = table.column(chosen["label"]) if "label" in chosen else None
    is_hinted = label and (roles[-1].is_named(label) or roles[-1].is_hinted(label))
    unread = [column for column in table.columns if column.name not in chosen.values() and column.values]
    if label and not is_hinted and any(column.kind is not Kind.ID for column in unread):
        raise ask(table, roles, "no column holds sentences, and none is named as the label", [list(chosen.values())])


def _settle_label(table: Table, roles: Sequence[Role], chosen: Mapping[str, str]) -> str:
    """Return the label's column. The best fit is refused if nothing shows that it holds labels, or if it has a rival.

    A sheet that is still to be labelled has few labels, beside full columns such as a rating.
    """
    role = roles[-1]
    *texts, name = chosen.values()
    label = table.column(name)
    is_rating = label.kind is Kind.NUMBER and any(mentions(name, word) for word in SCORE_NAMES)
    is_named = role.is_named(label) and not is_rating

    def is_called_a_class(column: Column) -> bool:
        is_called = role.is_named(column) or role.is_hinted(column)
        is_called = is_called or any(mentions(column.name, word) for word in _TYPE_WORDS)
        return is_called and not any(mentions(column.name, word) for word in SCORE_NAMES)

    def is_rival(column: Column) -> bool:
        if column.name in chosen.values() or (column.values and role.fit(column) < POOR_FIT):
            return False
        is_sparse = len(column.values) < _SPARSE * len(label.values)
        if is_named:  # a `category` may be the product's
            is_called = role.is_named(column) or (role.is_hinted(column) and bool(column.values))
            return is_sparse and is_called and is_called_a_class(column) and name not in ("label", "labels", "标签")
        if is_called_a_class(column):
            return is_sparse or (is_rating and column.distinct > 1)
        is_class = column.distinct > 1 and (column.kind is not Kind.TEXT or len(column.values) < _FEW_ROWS)
        return is_sparse and is_class and (is_rating or not role.is_hinted(label))

    rivals = [column for column in table.columns if is_rival(column)]
    is_clear = is_rating and len(rivals) == 1 and is_called_a_class(rivals[0])
    if is_clear and 0 < len(rivals[0].values) < _SPARSE * len(label.values):
        return rivals[0].name
    if rivals:
        problem = "which of the columns is the label? More than one choice fits"
        if not rivals[0].values:
            problem = f"column {rivals[0].name} has no labels yet. Label some rows there, or name another column"
        raise ask(table, roles, problem, ([*texts, column.name] for column in [*rivals, label]))
    if len(label.values) >= _FEW_ROWS and "O" in label.values and any(value.startswith("B-") for value in label.values):
        raise ask(table, roles, f"column {name} holds the tags of entities, which the task `tag` learns", [])
    if _is_no_label(label, role):
        raise ask(table, roles, "no column looks like labels", [list(chosen.values())])
    return name


def _is_no_label(column: Column, role: Role) -> bool:
    if holds_named_flags(column):
        return False
    if column.kind is Kind.NESTED:
        return True
    if role.is_named(column) or role.is_hinted(column):
        return column.has_sentences and not column.repeats
    if column.kind is Kind.TEXT:
        is_many = len(column.values) >= _FEW_ROWS or len(column.values) == column.distinct > _FEW_ROWS / 2
        return column.has_sentences or is_many
    is_constant = role.fit(column) == POOR_FIT and len(column.values) > 2
    return is_constant or {value.lower().strip("[]") for value in column.values} <= LOG_LEVELS


def named_flags(cell: Any) -> dict[str, bool] | None:
    """Return whether each label is on, from an object such as spaCy's `cats`. Any other cell gives None."""
    value = parse_container(cell)
    if not isinstance(value, Mapping):
        return None
    value = value["cats"] if isinstance(value.get("cats"), Mapping) else value
    flags = {str(name): "0" if flag is None else str(flag).lower() for name, flag in value.items()}
    return {name: FLAGS[flag] for name, flag in flags.items()} if FLAGS.keys() >= set(flags.values()) else None


def holds_named_flags(column: Column) -> bool:
    found = [named_flags(cell) for cell in column.cells[:_FEW_ROWS] if cell not in (None, "")]
    return any(found) and None not in found


def _label_role(table: Table) -> _Label:
    """Beside a column of categories, one named `score` may be the stars that those were made from."""
    has_categories = any(column.kind is Kind.CATEGORY and column.distinct > 1 for column in table.columns)
    names = [name for name in LABEL_COLUMNS if name != "score" or not has_categories]
    may_be_constant = table.source.one_of_several or len(table.sample) == SAMPLE_ROWS
    is_prodigy = any(column.name in ("_input_hash", "_task_hash") for column in table.columns)
    hints = (*LABEL_HINTS, "cats", *(["accept"] if is_prodigy else []))
    return _Label("label", names, (), hints=hints, ranked=True, may_be_constant=may_be_constant, is_prodigy=is_prodigy)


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
