"""Makes sources from data that is not a file: a `datasets` dataset, a DataFrame, a list or a generator."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TercetError
from .resumable_stream import ResumableRows
from .source import Source


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def is_saved_dataset(name: Any) -> bool:
    """Return whether `name` is a folder that `save_to_disk` wrote."""
    markers = (("state.json", "dataset_info.json"), ("dataset_dict.json",))
    return is_path(name) and any(all(Path(name, file).is_file() for file in files) for files in markers)


def open_dataset(name: str, config: str | None = None, streaming: bool = False) -> Any:
    """Load a dataset from a folder or from the Hub."""
    import datasets

    try:
        if is_saved_dataset(name):
            return datasets.load_from_disk(name)
        return datasets.load_dataset(name, config, streaming=streaming)
    except Exception as error:  # the errors of `datasets` have no common base class
        raise TercetError(f"Cannot load the dataset {name}: {' '.join(str(error).split())[:300]}") from error


def dataset_sources(data: Any, settings: Source, split: str = "train") -> list[Source]:
    """Return one source for `data`, or no source if `data` has splits and lacks the optional `split`."""
    name = settings.name or f"the {type(data).__name__}"
    if isinstance(data, dict):
        split = f"{split}_matched" if f"{split}_matched" in data else split  # as MNLI names its splits
        if split not in data:
            if split != "train":
                return []
            raise TercetError(f"{name} has no split 'train', only {', '.join(map(str, data))}.")
        data = data[split]
        name = f"{name} ({split})"
    pandas = sys.modules.get("pandas")  # an import would be slow, and a DataFrame exists only after one
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        return [replace(settings, name=name, objects=partial(_pandas_rows, data))]
    if callable(data):
        name = f"{getattr(data, '__name__', name)}()"
        return [replace(settings, name=name, objects=lambda: map(_plain_row, data()))]
    if isinstance(data, Iterator):
        return [replace(settings, name=name, objects=OneShotRows(map(_plain_row, data)))]
    if hasattr(data, "features"):
        return [_hugging_face_source(data, replace(settings, name=name))]
    if not isinstance(data, Iterable) or hasattr(data, "columns"):  # other libraries' frames iterate over columns
        raise TercetError(
            f"Cannot read {name}. Give a path, a datasets.Dataset, a pandas DataFrame, "
            "or rows in a list or a generator."
        )
    return [replace(settings, name=name, objects=lambda: map(_plain_row, data))]


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or the NA or NaT of pandas."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return value is None or bool(pandas and (value is pandas.NA or value is pandas.NaT))


def _plain_row(row: Any) -> Any:
    """Read a row of a list or an array as one of a Series or a DataFrame is read.

    Any other row stays as it is, since checkpoints store a hash of the rows.
    """
    if isinstance(row, str):
        return row
    if isinstance(row, np.ndarray):
        return tuple(map(_plain_cell, row))
    if isinstance(row, Mapping) and any(map(_needs_converting, row.values())):
        return {name: _plain_cell(cell) for name, cell in row.items()}
    if isinstance(row, list | tuple) and any(map(_needs_converting, row)):
        return tuple(map(_plain_cell, row))
    return "" if is_missing(row) else row


def _needs_converting(cell: Any) -> bool:
    if cell is None or isinstance(cell, str | int):
        return False
    return is_missing(cell) or (isinstance(cell, np.ndarray | np.number | np.bool_) and not isinstance(cell, float))


def _plain_cell(cell: Any) -> Any:
    return "" if is_missing(cell) else _to_plain(cell) if _needs_converting(cell) else cell


def _hugging_face_source(dataset: Any, settings: Source) -> Source:
    convert = partial(with_label_names, features=dataset.features)
    version = None
    if files := [file["filename"] for file in getattr(dataset, "cache_files", ())]:
        version = repr((dataset._fingerprint, [(file, os.stat(file).st_mtime_ns) for file in files]))
        dataset = dataset.with_format(None)
    rows = ResumableRows(dataset, convert) if hasattr(dataset, "load_state_dict") else partial(convert, dataset)
    return replace(settings, objects=rows, version=version)


def with_label_names(rows: Iterable[dict[str, Any]], features: Any) -> Iterator[dict[str, Any]]:
    """Replace the numbers of labels and tags by their names. The number -1 means no label, and becomes None."""
    types = {column: getattr(feature, "feature", feature) for column, feature in (features or {}).items()}
    names = {column: dict(enumerate(feature.names)) for column, feature in types.items() if hasattr(feature, "names")}
    for row in rows:
        for column in names.keys() & row.keys():
            value = row[column]
            row[column] = list(map(names[column].get, value)) if isinstance(value, list) else names[column].get(value)
        yield row


def _pandas_rows(data: Any) -> Iterator[Any]:
    """Yield each row of a DataFrame as a dict. An index of times, or a named index, becomes the first column.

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


class OneShotRows:
    """Lets a generator be read again from its start, by keeping the rows that it gives while `keeping` is true.

    A run reads the first rows to set itself up. It then sets `keeping` to false, and trains from the first row.
    """

    def __init__(self, rows: Iterator[Any]) -> None:
        self.rows = rows
        self.kept: list[Any] = []
        self.keeping = True

    def __call__(self) -> Iterator[Any]:
        kept = self.kept
        if not self.keeping:
            self.kept = []
        yield from kept[:]
        for row in self.rows:
            if self.keeping:
                kept.append(row)
            yield row
