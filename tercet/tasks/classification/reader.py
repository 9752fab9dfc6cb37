"""Reads texts with labels, for classification and regression."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...data.formats.cells import MISSING_VALUES, as_labels, as_number, mentions, parse_container
from ...data.formats.columns import LABELLED_TEXT_HEADER, SCORE_NAMES
from ...data.formats.fasttext import LABEL_PREFIX
from ...data.formats.label_studio import without_label_studio
from ...data.formats.profiles import Column, Kind
from ...data.formats.remembered import names_of_numbered_labels
from ...data.formats.rows import Row, has_columns
from ...data.formats.table import Table, as_table, open_table
from ...data.sources.source import Source
from ...errors import TercetError
from .label_columns import FLAGS, choose_columns

DECIMAL_COMMA = re.compile(r"[-+]?\d+(,(?!\d{3}$)\d+)?")  # 1,000 may be a thousand
_NO_CATEGORY = frozenset(("-", "?", "null"))  # `None` and `NA` may be classes
_NEVER_A_LABEL = frozenset(("nan", "\\n"))  # as pandas and databases write an empty cell
_MAX_KNOWN_LABELS = 10_000
_MAX_MISSING_SHARE = 0.2  # a more common value is a class

Label = str | tuple[str, ...]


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
