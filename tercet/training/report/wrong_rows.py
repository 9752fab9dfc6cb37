"""Finds the wrong examples in the user's data again, and writes each with its number and its columns to errors.csv."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from ...data.output.writers import WRITERS, cell_text
from ...data.sources.source import DataCounts, Source
from ...data.tables.roles import LABELLED_TEXT_HEADER
from ...data.tables.table import open_table
from ...errors import TercetError
from ...metrics.label_metrics import Judgement, Marks

_COMPARED_CHARACTERS = 20  # of a text, to make sure that a row still holds it

ColumnKey = tuple[str | None, int]  # a column's name, if it has one, and which of the columns with that name it is


@dataclass
class WrongRow:
    judgement: Judgement
    where: str  # as a message names the row, such as "reviews.csv, line 12". Empty if the task does not keep it.
    file: str = ""
    number: int | None = None  # as a spreadsheet shows it
    cells: dict[ColumnKey, Any] = field(default_factory=dict)

    @property
    def true(self) -> str:
        return self._spell(self.judgement.true)

    @property
    def predicted(self) -> str:
        return self._spell(self.judgement.predicted)

    def _spell(self, marks: Marks) -> str:
        text = self.judgement.text
        return ", ".join(
            f"{text[slice(*at)]}/{label}" if isinstance(at, tuple) else label for at, label in marks.items()
        )


def find_wrong_rows(
    judgements: Sequence[Judgement], places: Sequence[str], sources: Sequence[Source], seconds: float
) -> list[WrongRow]:
    """Return the wrong examples, the most confident first. Their cells are looked up for at most `seconds`."""
    deadline = time.monotonic() + seconds
    wrong = [WrongRow(one, where) for one, where in zip(judgements, places, strict=True) if one.true != one.predicted]
    names = tuple(f"{source}, " for source in sources)
    wanted: dict[int | None, list[WrongRow]] = defaultdict(list)
    for one in wrong:
        one.file, one.number = _file_and_number(one.where)
        if one.number:
            wanted[one.number].append(one)
    rows = chain.from_iterable(map(_read_again, sources))
    missing = sum(map(len, wanted.values()))
    while missing and time.monotonic() < deadline and (row := next(rows, None)):
        where, extra_lines, cells = row
        file, line = _file_and_number(where)
        for one in wanted.get(line, ()):
            is_renamed = not one.where.startswith(names)  # the cache knows a file by its content
            if not one.cells and (one.where == where or is_renamed) and _holds(cells, one.judgement.text):
                one.file, one.number, one.cells = file, (line or 0) - extra_lines, cells
                missing -= 1
    return sorted(wrong, key=lambda one: -one.judgement.confidence)


def _file_and_number(where: str) -> tuple[str, int | None]:
    """Split a place such as "reviews.csv, line 12". An example that is a whole file has no number."""
    found = re.fullmatch(r"(.*), \w+ (\d+)", where)
    return (found[1], int(found[2])) if found else (where, None)


def _holds(cells: Mapping[ColumnKey, Any], text: str) -> bool:
    start = text.partition("\n")[0][:_COMPARED_CHARACTERS]
    return any(start in str(cell) for cell in cells.values())


def _read_again(source: Source) -> Iterator[tuple[str, int, dict[ColumnKey, Any]]]:
    """Yield each row's place, the line breaks within cells so far, which start no new row, and the row's cells."""
    with suppress(TercetError):  # the file may be gone by now, which must not cost the model
        table = open_table(replace(source, counts=DataCounts()), LABELLED_TEXT_HEADER, every_row=True)
        header = table.header or []
        keys: list[ColumnKey] = [(name, header[:index].count(name)) for index, name in enumerate(header)]
        line_breaks = "".join(header).count("\n")
        for row in table.rows:
            if isinstance(row.original, Mapping):
                yield row.where, 0, {(str(name), 0): one for name, one in row.original.items()}
                continue
            line_breaks += "".join(map(str, row.original)).count("\n")
            unnamed = ((None, index) for index in count(len(keys)))
            cells = dict(zip(chain(keys, unnamed), row.original, strict=False))
            yield row.where, 0 if table.source.read_sheet else line_breaks, cells


def write_errors(path: Path, wrong: Sequence[WrongRow]) -> None:
    """Write the rows' own columns and the predictions. `text` and `label` are added unless a column holds the same."""
    own = {key: [one.cells.get(key) for one in wrong] for key in dict.fromkeys(k for one in wrong for k in one.cells)}
    names = {key: key[0] or f"column_{key[1] + 1}" for key in own}
    before: dict[str, list[Any]] = {}
    if len({one.file for one in wrong}) > 1:
        before["file"] = [one.file for one in wrong]
    if any(one.number for one in wrong):
        before["row"] = [one.number for one in wrong]
    after: dict[str, list[Any]] = {}
    for name, values in (("text", [one.judgement.text for one in wrong]), ("label", [one.true for one in wrong])):
        same = next((key for key, cells in own.items() if [cell_text(cell).strip() for cell in cells] == values), None)
        if same is None:
            after[name] = values
        elif same[0] is None:
            names[same] = name
    after["predicted_label"] = [one.predicted for one in wrong]
    after["predicted_score"] = [round(one.judgement.confidence, 4) for one in wrong]
    taken = {name.strip().lower() for name in names.values()}

    def unused(name: str) -> str:
        return next(one for one in chain([name], (f"{name}_{number}" for number in count(2))) if one not in taken)

    header = [*map(unused, before), *names.values(), *map(unused, after)]
    rows = (dict(enumerate(cells)) for cells in zip(*before.values(), *own.values(), *after.values(), strict=True))
    WRITERS[".csv"].write(path, header, rows, DataCounts())
