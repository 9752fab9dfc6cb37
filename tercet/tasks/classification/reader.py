"""Reads texts with labels, for classification and regression."""

from collections.abc import Iterator
from typing import NamedTuple

from ...data.formats.columns import LABEL_COLUMNS, LABELLED_TEXT_HEADER, find_text_columns
from ...data.formats.rows import Row, has_columns, peek_rows, read_rows
from ...data.sources.source import Source
from ...errors import TercetError

_SAMPLE_ROWS = 1000  # without a header, the label's column is chosen from this many rows
_ID_COLUMNS = ("id", "idx", "index", "qid", "")


class Labelled(NamedTuple):
    texts: tuple[str, ...]  # one text, or a pair
    label: str | tuple[str, ...]  # as written; a tuple if the file gives a list
    where: str  # the file and line, for messages


def read_labelled(source: Source) -> Iterator[Labelled]:
    """Yield the labelled texts. `source.columns` names one or two texts, and then the label."""
    sample, rows = peek_rows(source, read_rows(source, LABELLED_TEXT_HEADER), _SAMPLE_ROWS)
    if not sample:
        return
    if not has_columns(source) and len(sample[0].cells) == 1:
        sample = list(map(_split_off_label, sample))
        rows = map(_split_off_label, rows)
    *text_columns, label_column = sample[0].resolve_columns(source.columns) or _default_columns(sample)
    if len(text_columns) not in (1, 2):
        raise TercetError(f"{source}: name one or two text columns, and then the label's, with --columns.")
    source.say(f"the text is in column {' and '.join(text_columns)}, and the label in column {label_column}")
    width = len(sample[0].cells)

    def to_record(row: Row) -> Labelled:
        if len(row.cells) > width and "1" in row.cells:  # without a header, a TAB in a text would shift the label
            raise TercetError(f"{row.where}: {len(row.cells)} columns, but the first row has {width}.")
        texts = tuple(row.text(name).strip() for name in text_columns)
        return Labelled(texts, _read_label(row, label_column), row.where)

    for record in source.map_rows(to_record, rows):
        if record.label == "" or not any(record.texts):
            source.counts.skipped["rows without text or without a label"] += 1
        else:
            yield record


def _read_label(row: Row, column: str) -> str | tuple[str, ...]:
    value = row.get(column)
    if isinstance(value, list):
        return tuple(map(str, value))
    return str(value).lower() if isinstance(value, bool) else row.text(column).strip()


def _split_off_label(row: Row) -> Row:
    """Split a line of a plain file at its first space, into the label and the text."""
    label, _, text = "\t".join(row.cells.values()).strip().partition(" ")
    return Row(row.where, {"label": label.removeprefix("__label__"), "text": text})


def _default_columns(rows: list[Row]) -> list[str]:
    """Return the text columns and then the label's column.

    A label without a known name is the first or the last column: the one with fewer different values, or else with
    shorter values.
    """
    names = list(rows[0].cells)
    label = rows[0].find_column(LABEL_COLUMNS)
    if label is None:
        values = {name: [str(row.cells.get(name)) for row in rows] for name in (names[0], names[-1])}
        label = min(values, key=lambda name: (len(set(values[name])), sum(map(len, values[name]))))
    others = [name for name in names if name not in (label, *_ID_COLUMNS)]
    return [*(find_text_columns(names) or others), label]
