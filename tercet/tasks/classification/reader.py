"""Reads texts with labels, for classification and regression."""

from collections.abc import Iterator
from typing import NamedTuple

from ...data.formats.rows import TABLE_EXTENSIONS, Row, read_rows, top_rows
from ...data.sources.source import Source
from ...errors import TercetError

_LABELS = ("label", "labels", "class", "category", "sentiment", "score", "target", "标签", "类别")
_TEXT_PAIRS = (
    ("text", "text_pair"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
)
_TEXTS = ("text", "text_a", "sentence", "content", "review", "文本", "内容")
_TOP_ROWS = 1000  # by which a label without a name is told from the text
COLUMN_NAMES = ("id", *_LABELS, *_TEXTS, *(name for pair in _TEXT_PAIRS for name in pair))


class Labelled(NamedTuple):
    texts: tuple[str, ...]  # one, or a pair
    label: str | tuple[str, ...]  # as written; several where the file gives a list
    where: str


def read_labelled(source: Source) -> Iterator[Labelled]:
    """The source's `columns` are the text, or the two texts, and then the label."""
    top, rows = top_rows(source, read_rows(source, COLUMN_NAMES), _TOP_ROWS)
    if not top:
        return
    if source.extension not in TABLE_EXTENSIONS and len(top[0].cells) == 1:
        top, rows = list(map(_label_then_text, top)), map(_label_then_text, rows)
    *texts, label = top[0].choose(source.columns) or _default_columns(top)
    if len(texts) not in (1, 2):
        raise TercetError(f"{source}: name one or two text columns, and then the label's, with --columns.")
    source.say(f"the text is in column {' and '.join(texts)}, and the label in column {label}")

    def labelled(row: Row) -> Labelled:
        if len(row.cells) > len(top[0].cells) and "1" in row.cells:
            raise TercetError(f"{row.where}: {len(row.cells)} columns, but the first row has {len(top[0].cells)}.")
        return Labelled(tuple(row.text(name).strip() for name in texts), _label(row, label), row.where)

    for record in source.each(labelled, rows):
        if record.label == "" or not any(record.texts):
            source.counts.skipped["rows without text or without a label"] += 1
        else:
            yield record


def text_columns(row: Row) -> list[str]:
    """The columns whose names say that they hold the text, or the two texts."""
    pairs = [list(pair) for pair in _TEXT_PAIRS if set(pair) <= set(row.cells)]
    return pairs[0] if pairs else [name for name in _TEXTS if name in row.cells][:1]


def _label(row: Row, column: str) -> str | tuple[str, ...]:
    value = row.get(column)
    if isinstance(value, list):
        return tuple(map(str, value))
    return str(value).lower() if isinstance(value, bool) else row.text(column).strip()


def _label_then_text(row: Row) -> Row:
    """A line of a plain file: the label, a space, the text."""
    label, _, text = "\t".join(row.cells.values()).strip().partition(" ")
    return Row(row.where, {"label": label.removeprefix("__label__"), "text": text})


def _default_columns(rows: list[Row]) -> list[str]:
    names = list(rows[0].cells)
    label = rows[0].find(_LABELS)
    if label is None:  # the first or the last column, whichever has fewer different values, or else shorter ones
        values = {name: [str(row.cells.get(name)) for row in rows] for name in (names[0], names[-1])}
        label = min(values, key=lambda name: (len(set(values[name])), sum(map(len, values[name]))))
    others = [name for name in names if name not in (label, "id", "idx", "index", "qid", "")]
    return [*(text_columns(rows[0]) or others), label]
