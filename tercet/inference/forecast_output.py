"""Writes a series with its forecast: the rows as they were, and below them a row for each step to come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

from ..data.readers.inputs import InputRow, Inputs, table_inputs
from ..data.sources.resolve import check_rereadable
from ..data.sources.source import Source
from ..data.tables.table import open_table
from ..errors import TercetError
from .table_output import OutputPath, write_table


def write_forecast(
    output: OutputPath, sources: Sequence[Source], forecast: Callable[[Source], Iterable[dict[str, Any]]]
) -> None:
    """Add the columns `predicted_time` and, for each channel, `predicted_` with the channel's name."""
    if len(sources) != 1:
        raise TercetError("A series is one file. Join the files, with a column for each channel.")
    (source,) = sources
    check_rereadable(source)
    steps: dict[str, dict[str, float]] = {}  # by time, then by channel
    for result in forecast(source):
        steps.setdefault(result["time"], {})[result["channel"]] = result["prediction"]
    names = [f"predicted_{name}" for name in ("time", *next(iter(steps.values())))]
    past = table_inputs(open_table(source, every_row=True), lambda row: ())
    future = Inputs((), repeat(InputRow((), ()), len(steps)))

    def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[Sequence[Any]]:
        for _ in islice(rows, total - len(steps)):
            yield [None] * len(names)
        yield from ([time, *values.values()] for time, values in steps.items())

    write_table(output, [past, future], names, new_cells)
