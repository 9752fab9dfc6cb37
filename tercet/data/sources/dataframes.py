"""Turns a pandas DataFrame or Series into rows of plain Python values."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_pandas(data: Any) -> bool:
    """Return whether `data` is a DataFrame or a Series. This does not import pandas, which is slow to load."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def pandas_rows(data: Any) -> Iterator[Any]:
    """Yield each row as a dict. An index of times, or an index with a name, becomes the first column.

    A Series without an index of times is a list of rows, so its values are yielded as they are.
    """
    import pandas

    has_times = isinstance(data.index, pandas.DatetimeIndex | pandas.PeriodIndex)
    if isinstance(data, pandas.Series):
        if not has_times:
            yield from _cells(data)
            return
        data = data.to_frame("value" if data.name is None else data.name)
    if has_times and data.index.name is None:
        data = data.rename_axis("date")
    if levels := [name for name in data.index.names if name is not None and name not in data.columns]:
        data = data.reset_index(levels)
    names: list[str] = []
    for number, column in enumerate(data.columns, start=1):
        is_repeated = str(column).lower() in map(str.lower, names)
        names.append(str(number) if is_repeated else str(column))  # a repeated name would hide a column
    for cells in zip(*(_cells(column) for _, column in data.items()), strict=True):
        yield dict(zip(names, cells, strict=True))


def _cells(column: Any) -> Iterator[Any]:
    """Yield a column's values. A missing value is an empty string, as in a CSV file."""
    if column.dtype.kind == "f" and column.hasnans:
        numbers = column.dropna()
        if ((numbers % 1 == 0) & (numbers.abs() <= 2**53)).all():  # pandas turns integers with a gap into floats
            column = column.astype("Int64")
    for value in map(_to_plain, column.array):
        yield "" if value is None else value


def _to_plain(value: Any) -> Any:
    """Convert the types of numpy and pandas to Python's own, also inside lists and dicts."""
    if type(value) is str:
        return value
    import pandas

    if isinstance(value, dict):
        return {key: _to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_to_plain, value))
    if pandas.isna(value) is True:
        return None
    if isinstance(value, pandas.Period):
        value = value.start_time
    if isinstance(value, pandas.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, np.floating):
        return float(str(value))  # `item` would turn the float32 0.1 into 0.10000000149
    return value.item() if isinstance(value, np.generic) else value
