"""Reads scored pairs, matching pairs, triplets, labelled texts or plain text."""

from collections.abc import Iterator
from typing import NamedTuple

from ...data.formats.cells import MISSING_VALUES
from ...data.formats.roles import announce_roles
from ...data.formats.rows import Row, has_columns, is_delimited
from ...data.formats.running_text import read_paragraphs
from ...data.formats.table import open_table
from ...data.sources.source import Source
from ...errors import TercetError
from .columns import HEADER_NAMES, EmbeddingColumns, as_score, find_columns

_SMALL_GROUP = 5  # with fewer texts to a label, a random validation split would hold hardly any two that match


class Example(NamedTuple):
    texts: tuple[str, ...]  # one text, a pair, or a pair and its hard negatives
    score: float | None  # of a pair; a higher one means more similar
    label: str | None  # of one text
    group: str | None  # examples of one group are held out together
    where: str  # the file and line, for messages

    @property
    def kind(self) -> str:
        """Name the kind of data that the example belongs to."""
        if len(self.texts) == 1:
            return "plain texts" if self.label is None else "labelled texts"
        if len(self.texts) == 2:
            return "matching pairs" if self.score is None else "scored pairs"
        return "triplets" if len(self.texts) == 3 else f"pairs with {len(self.texts) - 2} negatives"


def read_examples(source: Source) -> Iterator[Example]:
    """Yield the examples of a table, or each line of a plain file."""
    if not (source.columns or has_columns(source) or is_delimited(source)):
        yield from (Example((line.text,), None, None, None, str(source)) for line in read_paragraphs(source))
        return
    table = open_table(source, HEADER_NAMES)
    if not table.columns:
        return
    columns = find_columns(table)
    announce_roles(table, columns.roles())
    labels = columns.target if len(columns.texts) == 1 else None
    has_small_groups = labels is not None and len(labels.values) < _SMALL_GROUP * labels.distinct
    for examples in source.map_rows(lambda row: _examples_of(row, columns, len(table.columns)), table.rows):
        if not examples:
            source.counts.skipped["rows without a text, a score or a label"] += 1
        for example in examples:
            yield example._replace(group=example.label) if has_small_groups else example


def _examples_of(row: Row, columns: EmbeddingColumns, width: int) -> list[Example]:
    """Return a row's example, or none if it lacks something. A cell with a list gives an example for each text."""
    if len(row.cells) > width:  # without a header, a TAB in a text would shift the columns
        raise TercetError(f"{row.where}: {len(row.cells)} columns, but the first rows have {width}.")
    texts = [_texts_in(row, column.name) for column in columns.texts]
    if not all(texts[:2]):
        return []
    score = label = None
    if columns.target:
        value = row.get(columns.target.name)
        cell = "" if value is None else str(value).strip()
        if not cell or row.has_error(columns.target.name) or (len(texts) == 2 and cell.lower() in MISSING_VALUES):
            return []
        if len(texts) == 1:
            label = cell
        elif (score := as_score(cell)) is None:
            raise TercetError(f"{row.where}: the score {cell!r:.40} is not a number.")
    texts = [own or texts[1] for own in texts]  # the positive fills in for a missing negative, and the loss ignores it
    return [
        Example(tuple(own[index % len(own)] for own in texts), score, label, None, row.where)
        for index in range(max(map(len, texts)))
    ]


def _texts_in(row: Row, column: str) -> list[str]:
    cell = row.cells.get(column)
    is_list = isinstance(cell, list | tuple) and all(isinstance(item, str) for item in cell)
    texts = cell if is_list else [] if cell is None else [row.text(column)]
    return [text.strip() for text in texts or () if text.strip()]
