"""Makes sources from data that is not a file: a `datasets` dataset, a DataFrame, a list or a generator."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import TercetError
from .dataframes import is_pandas, pandas_rows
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
        if split not in data:
            if split != "train":
                return []
            raise TercetError(f"{name} has no split 'train', only {', '.join(map(str, data))}.")
        data = data[split]
        name = f"{name} ({split})"
    if is_pandas(data):
        return [replace(settings, name=name, objects=partial(pandas_rows, data))]
    if callable(data):
        return [replace(settings, name=f"{getattr(data, '__name__', name)}()", objects=data)]
    if isinstance(data, Iterator):
        return [replace(settings, name=name, objects=OneShotRows(data))]
    if hasattr(data, "features"):
        return [_hugging_face_source(data, replace(settings, name=name))]
    if not isinstance(data, Iterable) or hasattr(data, "columns"):  # other libraries' frames iterate over columns
        raise TercetError(
            f"Cannot read {name}. Give a path, a datasets.Dataset, a pandas DataFrame, "
            "or rows in a list or a generator."
        )
    return [replace(settings, name=name, objects=lambda: data)]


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
