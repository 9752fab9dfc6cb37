"""Reads texts with their labels, from one column of labels or from a column of 0 and 1 for each label."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...data.cells import MISSING_VALUES, as_labels, as_number, mentions, parse_container
from ...data.formats.fasttext import LABEL_PREFIX
from ...data.readers.layouts import without_label_studio
from ...data.sources.source import Source
from ...data.tables.columns import Column, Kind
from ...data.tables.roles import (
    GOOD_FIT,
    LABEL_COLUMNS,
    LABEL_HINTS,
    LABELLED_TEXT_HEADER,
    NO_FIT,
    POOR_FIT,
    SCORE_NAMES,
    Role,
    announce_roles,
    assign_roles,
    choose_roles,
    earlier_columns,
    names_of_numbered_labels,
    text_roles,
)
from ...data.tables.table import SAMPLE_ROWS, Row, Table, as_table, has_columns, open_table
from ...errors import TercetError

FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}  # in lower case
_FAIR_FIT = (POOR_FIT + GOOD_FIT) / 2
DECIMAL_COMMA = re.compile(r"[-+]?\d+(,(?!\d{3}$)\d+)?")  # 1,000 may be a thousand
_NO_CATEGORY = frozenset(("-", "?", "null"))  # `None` and `NA` may be classes
_NEVER_A_LABEL = frozenset(("nan", "\\n"))  # as pandas and databases write an empty cell
_MAX_KNOWN_LABELS = 10_000
_MAX_MISSING_SHARE = 0.2  # a more common value is a class

Label = str | tuple[str, ...]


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


class Labelled(NamedTuple):
    texts: tuple[str, ...]  # one text, or a pair
    label: Label  # as written; a tuple if the file gives a list
    where: str  # the file and line, for messages


def read_labelled(source: Source) -> Iterator[Labelled]:
    """Yield the labelled texts. `source.columns` names one or two texts, and then the label."""
    table = without_label_studio(open_table(source, LABELLED_TEXT_HEADER), "choices")
    if not table.columns:
        return
    if not has_columns(source) and len(table.sample[0].cells) == 1:
        table = _split_at_a_space(table)
    text_columns, label_columns = choose_columns(table)
    if len(label_columns) > 1 or (source.label_columns and _are_flags(table.column(label_columns[0]).values)):
        read_label = _flag_reader(table, label_columns)
    else:
        read_label = _label_reader(source, table.column(label_columns[0]))
    width = len(table.sample[0].cells)

    def to_record(row: Row) -> Labelled:
        if len(row.cells) > width and "1" in row.cells:  # without a header, a TAB in a text would shift the label
            raise TercetError(f"{row.where}: {len(row.cells)} columns, but the first row has {width}.")
        return Labelled(tuple([row.text(name).strip() for name in text_columns]), read_label(row), row.where)

    for record in source.map_rows(to_record, table.rows):
        if record.label == "" or not any(record.texts):
            source.counts.skipped["rows without text or without a label"] += 1
        else:
            yield record


def _split_at_a_space(table: Table) -> Table:
    """Split the lines of a plain file into the text and the label, which is the first word or else the last."""
    words = [text.split() for text in table.columns[0].values]
    is_label_last = len({line[-1] for line in words}) < len({line[0] for line in words}) / 4 and all(
        len(line) > 1 and line[-1][-1].isalnum() for line in words
    )

    def split(row: Row) -> Row:
        line = "\t".join(row.cells.values()).strip()
        label, _, text = line.rpartition(" ")[::-1] if is_label_last else line.partition(" ")
        return Row(row.where, {"label": label.removeprefix(LABEL_PREFIX), "text": text})

    return as_table(table.source, None, map(split, table.rows))


def _label_reader(source: Source, column: Column) -> Callable[[Row], Label]:
    """Return the function that reads a row's label. It gives an empty string for a label that is missing."""
    name = column.name
    names = names_of_numbered_labels(source)
    lists = [value for value in map(parse_container, column.cells) if isinstance(value, list | tuple)]
    has_lists = len(lists) > len(column.values) / 2
    width = len(lists[0]) if has_lists else 0
    are_vectors = width > 1 and all(len(items) == width and _are_flags(items) for items in lists)
    if are_vectors:
        source.say(
            f"each label is a list of 0 and 1, for {width} labels{'' if names else ' that --label_names can name'}"
        )
    missing = _missing_values(column)
    has_decimal_commas = any(mentions(name, word) for word in SCORE_NAMES) and all(
        DECIMAL_COMMA.fullmatch(value) for value in column.values if value.lower() not in missing
    )

    def read(row: Row) -> Label:
        if row.has_error(name):
            return ""
        value = parse_container(row.get(name)) if has_lists else row.get(name)
        if are_vectors and value not in (None, ""):
            if not isinstance(value, list | tuple) or len(value) != width or not _are_flags(value):
                raise TercetError(f"{row.where}: expected a list of {width} zeros and ones, as in the first rows.")
            on = [str(index) for index, flag in enumerate(value) if FLAGS[str(flag).lower()]]
            return as_labels([_named(label, names, row) for label in on])
        if isinstance(value, list | tuple):
            return tuple(_named(str(label), names, row) for label in value)
        text = str(value).lower() if isinstance(value, bool) else row.text(name).strip()
        if text.lower() in missing:
            return ""
        if names:
            return _named(text, names, row)
        return text.replace(",", ".") if has_decimal_commas and DECIMAL_COMMA.fullmatch(text) else text

    known: dict[str, Label] = {}  # a few labels come again and again

    def read_or_recall(row: Row) -> Label:
        if type(cell := row.cells.get(name)) is not str or len(known) > _MAX_KNOWN_LABELS:
            return read(row)
        return known.get(cell) or known.setdefault(cell, read(row))

    return read_or_recall


def _missing_values(column: Column) -> frozenset[str]:
    """Return the spellings that mean "no label" in this column."""
    missing = MISSING_VALUES if column.kind is Kind.NUMBER else _NO_CATEGORY
    if column.kind is Kind.NUMBER and any((as_number(value) or 0) % 1 for value in column.values):
        return missing
    count = sum(value.lower() in missing for value in column.values)
    is_rare = count < _MAX_MISSING_SHARE * len(column.values) and "+" not in column.values
    return _NEVER_A_LABEL | missing if is_rare else _NEVER_A_LABEL


def _named(label: str, names: Sequence[str], row: Row) -> str:
    number = as_number(label)
    if not names or number is None:
        return label
    if number not in range(len(names)):
        raise TercetError(f"{row.where}: the label {label} has no name. --label_names names 0 to {len(names) - 1}.")
    return names[int(number)]


def _are_flags(values: Sequence[Any]) -> bool:
    return all(str(value).lower() in FLAGS for value in values)


def _flag_reader(table: Table, columns: Sequence[str]) -> Callable[[Row], Label]:
    """Return the function that reads a row's labels from their own columns. An empty cell counts as 0."""
    written = {name: table.header[table.column(name).number - 1].strip() if table.header else name for name in columns}

    def read(row: Row) -> Label:
        if any(map(row.has_error, columns)):
            return ""
        cells = {name: "" if (cell := row.cells.get(name)) is None else str(cell).strip().lower() for name in columns}
        if wrong := [name for name, cell in cells.items() if cell and cell not in FLAGS]:
            raise TercetError(f"{row.where}: column {wrong[0]} must hold 0 or 1, not {cells[wrong[0]][:40]!r}.")
        return as_labels([written[name] or name for name, cell in cells.items() if cell and FLAGS[cell]])

    return read
