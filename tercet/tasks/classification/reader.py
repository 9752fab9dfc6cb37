"""Reads texts with their labels, from one column of labels or from a column of 0 and 1 for each label."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...data.cells import MISSING_VALUES, as_labels, as_number, mentions, parse_container
from ...data.readers.layouts import without_label_studio
from ...data.sources.source import Source
from ...data.tables.columns import Column, Kind
from ...data.tables.fields import rows_to_learn
from ...data.tables.late_values import with_late_values
from ...data.tables.roles import (
    LABEL_COLUMNS,
    LABELLED_TEXT_HEADER,
    SCORE_NAMES,
    earlier_columns,
    names_of_numbered_labels,
)
from ...data.tables.table import Row, Table, has_columns, holds_objects, open_table
from ...errors import TercetError
from .columns import FLAGS, choose_columns, holds_named_flags, named_flags
from .plain_files import read_outside_labels, split_at_a_space

DECIMAL_COMMA = re.compile(r"[-+]?\d+(,(?!\d{3}$)\d+)?")  # 1,000 may be a thousand
_NO_CATEGORY = frozenset(("-", "?", "null"))  # `None` and `NA` may be classes
_NEVER_A_LABEL = frozenset(("nan", "\\n"))  # as pandas and databases write an empty cell
_RARE_SEPARATORS = "#|;"
_MAX_KNOWN_LABELS = 10_000
_MAX_MISSING_SHARE = 0.2  # a more common value is a class

Label = str | tuple[str, ...]


class Labelled(NamedTuple):
    texts: tuple[str, ...]  # one text, or a pair
    label: Label  # as written; a tuple if the file gives a list
    where: str  # the file and line, for messages


def read_labelled(source: Source) -> Iterator[Labelled]:
    """Yield the labelled texts. `source.columns` names one or two texts, and then the label."""
    outside = read_outside_labels(source)
    records = _read_table(source) if outside is None else (Labelled((text,), *rest) for text, *rest in outside)
    for record in records:
        if record.label == "" or not any(record.texts):
            source.counts.skipped["rows without text or without a label"] += 1
        else:
            yield record


def _read_table(source: Source) -> Iterator[Labelled]:
    table = without_label_studio(open_table(source, LABELLED_TEXT_HEADER), "choices")
    if not table.columns:
        return iter(())
    if not has_columns(source) and len(table.sample[0].cells) == 1:
        table = split_at_a_space(table)
    table = with_late_values(table, LABEL_COLUMNS[:2])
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

    return source.map_rows(to_record, rows_to_learn(table, [*text_columns, *label_columns]))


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
    has_named_flags = holds_named_flags(column)
    separator = _separator(source, column)
    is_partly_labelled = holds_objects(source) and len(column.values) < (1 - _MAX_MISSING_SHARE) * len(column.cells)
    has_decimal_commas = any(mentions(name, word) for word in SCORE_NAMES) and all(
        DECIMAL_COMMA.fullmatch(value) for value in column.values if value.lower() not in missing
    )

    def read(row: Row) -> Label:
        if row.has_error(name) or (is_partly_labelled and name not in row.cells):
            return ""
        if has_named_flags and row.get(name) not in (None, "", {}):
            if (flags := named_flags(row.get(name))) is None:
                raise TercetError(f"{row.where}: each label in {name!r} must be 0 or 1, as in the first rows.")
            return as_labels([label for label, is_on in flags.items() if is_on])
        value = parse_container(row.get(name)) if has_lists else row.get(name)
        if are_vectors and value not in (None, ""):
            if not isinstance(value, list | tuple) or len(value) != width or not _are_flags(value):
                raise TercetError(f"{row.where}: expected a list of {width} zeros and ones, as in the first rows.")
            on = [str(index) for index, flag in enumerate(value) if FLAGS[str(flag).lower()]]
            return as_labels([_named(label, names, row) for label in on])
        if isinstance(value, list | tuple):
            labels = tuple(_named(str(label), names, row) for label in value)
            return as_labels(labels) if name == "accept" else labels  # Prodigy lists even a single choice
        if value == {}:
            return ""
        text = str(value).lower() if isinstance(value, bool) else row.text(name).strip()
        if text.lower() in missing:
            return ""
        if separator and separator in text:
            return as_labels([_named(label, names, row) for label in _parts(text, separator)])
        if names:
            return _named(text, names, row)
        return text.replace(",", ".") if has_decimal_commas and DECIMAL_COMMA.fullmatch(text) else text

    known: dict[str, Label] = {}  # a few labels come again and again

    def read_or_recall(row: Row) -> Label:
        if type(cell := row.cells.get(name)) is not str or len(known) > _MAX_KNOWN_LABELS:
            return read(row)
        return known.get(cell) or known.setdefault(cell, read(row))

    return read_or_recall


def _separator(source: Source, column: Column) -> str | None:
    """Return the sign that joins several labels, as doccano's `#` does. Most joined labels must also occur alone."""
    earlier = [own for own in earlier_columns(source, ["label"]) if own["role"] == "label"]
    values = set(column.values)
    for sign in _RARE_SEPARATORS:
        joined = {part for value in values if len(parts := _parts(value, sign)) > 1 for part in parts}
        if len(joined & values) > len(joined) / 2 or any(own.get("separator") == sign for own in earlier):
            source.say(f"{sign!r} divides the labels of a text")
            for own in source.notices.columns:
                if own["role"] == "label":
                    own["separator"] = sign
            return sign
    return None


def _parts(text: str, separator: str) -> list[str]:
    """Divide a cell's labels. A sign at the end of a label, as in `C#`, is a part of it."""
    return [part.strip() for part in re.split(rf"(?<=.){re.escape(separator)}(?=[^{separator}])", text)]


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
