"""Opens a source of any format as a table: its columns with what they hold, and its rows."""

import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.source import Source
from .cells import LIST_SEPARATOR
from .profiles import Column
from .rows import SAMPLE_ROWS, Row, read_header_and_rows, resolve_names

_SHOWN_COLUMNS = 30
_EXAMPLE_CHARACTERS = 40


@dataclass(frozen=True)
class Table:
    source: Source
    header: list[str] | None  # as it is written; None for objects, and for a table without a header
    columns: list[Column]  # empty if the source has no rows
    sample: list[Row]  # the first rows
    rows: Iterator[Row]  # all rows, those of the sample too

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def resolve(self, given: Sequence[str]) -> list[str]:
        """Return the names of the columns that the user gave by name or by number."""
        names = [column.name for column in self.columns]
        chosen = resolve_names(names, given)
        if missing := [name for name in chosen if name not in names]:
            raise self.refusal(f"there is no column {missing[0]!r}, only {', '.join(names[:_SHOWN_COLUMNS])}")
        return chosen

    def flag_value(self, names: Sequence[str]) -> str:
        """Spell these columns for a command line. A column whose name cannot be typed there gets its number."""
        typed = [
            name if name.isprintable() and name[:1] not in "-" and not LIST_SEPARATOR.search(name) else None
            for name in names
        ]
        return shlex.quote(
            ",".join(one or str(self.column(name).number) for one, name in zip(typed, names, strict=True))
        )

    def refusal(self, problem: str, advice: str = "") -> TercetError:
        """Return an error that states the problem, shows each column with its kind and an example, and advises."""
        lines = [f"{self.sample[0].where if self.sample else self.source}: {problem}. The columns are:"]
        for column in self.columns[:_SHOWN_COLUMNS]:
            name = "" if column.name == str(column.number) else f" {column.name!r:.{_EXAMPLE_CHARACTERS}}"
            example = f", such as {column.values[0][:_EXAMPLE_CHARACTERS]!r}" if column.values else ""
            lines.append(f"  {column.number}{name}: {column.kind}{example}")
        if len(self.columns) > _SHOWN_COLUMNS:
            lines.append(f"  and {len(self.columns) - _SHOWN_COLUMNS:,} more")
        return TercetError("\n".join([*lines, advice]).rstrip())


def open_table(
    source: Source,
    usual_names: Collection[str] = (),
    reshape: Callable[[Row], Row] | None = None,
    every_row: bool = False,
) -> Table:
    """Read the top of a source, and profile its columns.

    Args:
        source: A file of any format, or rows in memory. An empty one is an error, unless it is one of several files.
        usual_names: Names of columns that help to find the header.
        reshape: Changes each row before it is looked at, for example to lift the fields of a nested object.
        every_row: Keep blank rows too, and give each row its `original` cells. An empty source is then no error.
    """
    header, rows = read_header_and_rows(source, usual_names, every_row)
    return as_table(source, header, source.map_rows(reshape, rows) if reshape else rows, may_be_empty=every_row)


def as_table(source: Source, header: list[str] | None, rows: Iterator[Row], may_be_empty: bool = False) -> Table:
    """Profile the columns of rows that have been read, and perhaps changed, already."""
    sample, rows = peek(rows, SAMPLE_ROWS)
    if not sample and not source.one_of_several and not may_be_empty:
        raise TercetError(f"{source} holds no examples.")
    names = dict.fromkeys(name for row in sample for name in row.cells)
    columns = [
        Column(name, number, [None if row.has_error(name) else row.cells.get(name) for row in sample])
        for number, name in enumerate(names, start=1)
    ]
    return Table(source, header, columns, sample, rows)
