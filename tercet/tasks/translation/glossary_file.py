"""Reads a glossary: a table of terms and their translations, or a JSON object."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...data.cells import plain_name
from ...data.formats.parallel_text import TRANSLATION_FORMATS
from ...data.formats.registry import find_format
from ...data.sources.source import ColumnRole, Source
from ...data.tables.table import Row, holds_objects, open_table
from ...errors import TercetError
from ...translation.glossary import Glossary
from .columns import usual_name
from .reader import read_pairs

GlossaryArgument = str | os.PathLike[str] | Mapping[str, str]

_TERM_COLUMNS = ("term", "terms", "word", "术语", "词语")


def read_glossary(given: GlossaryArgument, model_columns: Sequence[ColumnRole] = ()) -> Glossary:
    """Read the terms. Columns that are named after languages are read in the direction of the model."""
    if isinstance(given, Mapping):
        entries: Iterator[tuple[str, object, object]] = (("The glossary", *entry) for entry in given.items())
    else:
        entries = _read_entries(Source(os.fspath(given), model_columns=model_columns))
    translations: dict[str, str] = {}
    for where, term, translation in entries:
        if not (isinstance(term, str) and isinstance(translation, str) and term.strip() and translation.strip()):
            raise TercetError(f"{where}: expected a term and its translation, not {term!r} and {translation!r}.")
        earlier = translations.setdefault(" ".join(term.split()), translation.strip())
        if earlier != translation.strip():
            raise TercetError(f"{where}: {term!r} is translated as {earlier!r} and as {translation!r}. Keep one.")
    return Glossary(translations)


def _read_entries(source: Source) -> Iterator[tuple[str, object, object]]:
    if find_format(source) in TRANSLATION_FORMATS:
        return _read_as_pairs(source)
    if holds_objects(source):
        objects = open_table(source, every_row=True).sample
        if len(objects) == 1 and not _is_header(list(objects[0].cells)):
            return ((str(source), term, translation) for term, translation in objects[0].original.items())
        return _read_as_pairs(source)
    # Terms look like the names of columns, so only well-known names make a header.
    rows = [row for row in open_table(replace(source, header=False)).rows if any(_cells(row))]
    header = next((at for at, row in enumerate(rows[:10]) if _is_header(_cells(row))), None)
    if header is None:
        filled = sorted({at for row in rows for at, cell in enumerate(_cells(row)) if cell})
        columns = [*filled, max(filled, default=0) + 1][:2]
        return (_entry(row, columns) for row in rows)
    names = list(map(plain_name, _cells(rows[header])))
    if set(names).isdisjoint(_TERM_COLUMNS):
        return _read_as_pairs(replace(source, header=True))
    columns = [at for at, name in enumerate(names) if _known_name(name) and name != "id"][:2]
    columns.sort(key=lambda at: names[at] not in _TERM_COLUMNS)
    return (_entry(row, columns) for row in rows[header + 1 :])


def _read_as_pairs(source: Source) -> Iterator[tuple[str, object, object]]:
    yield from ((str(source), *pair) for pair in read_pairs(source))
    source.counts.report()


def _entry(row: Row, columns: Sequence[int]) -> tuple[str, object, object]:
    term, translation = ("".join(_cells(row)[column : column + 1]) for column in columns)
    if not translation and term:
        raise TercetError(f"{row.where}: {term!r} has no translation. Put it after a TAB, or in the second column.")
    return row.where, term, translation


def _cells(row: Row) -> list[str]:
    return [row.text(name).strip() for name in row.cells]


def _is_header(cells: Sequence[str]) -> bool:
    """Return whether a row names the columns. `English,英语` is a term, since both name one language."""
    return len({_known_name(plain_name(cell)) for cell in cells} - {None, "id"}) >= 2


def _known_name(name: str) -> str | None:
    return name if name in (*_TERM_COLUMNS, "翻译") else usual_name(name)
