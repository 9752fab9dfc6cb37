"""From what the user names, to sources: a file, several, a folder, a pattern, a dataset or a generator."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import TercetError
from ..formats.objects import with_label_names
from .resumable_stream import ResumableRows
from .source import STANDARD_INPUT, Source

_NOT_DATA = re.compile(r"(\.|~\$|__MACOSX|readme|licen[cs]e|thumbs\.db|desktop\.ini)", re.IGNORECASE)


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def find_sources(given: Any, settings: Source, split: str = "train") -> list[Source]:
    """Each is read with `settings`. A dataset that has splits gives `split`; no source, if that is not its `train`."""
    if is_path(given):
        given = [given]
    if not isinstance(given, list | tuple) or not all(map(is_path, given)):
        return _dataset(given, settings, split)
    sources = [source for name in given for source in _at(os.fspath(name), settings, split)]
    return [replace(source, one_of_several=len(sources) > 1) for source in sources]


def _at(name: str, settings: Source, split: str) -> list[Source]:
    if is_saved_dataset(name):
        return _dataset(open_dataset(name), replace(settings, name=name), split)
    if Path(name).is_dir():
        inside = (path.relative_to(name) for path in Path(name).rglob("*") if path.is_file())
        files = [str(Path(name, path)) for path in inside if not any(map(_NOT_DATA.match, path.parts))]
    elif name == STANDARD_INPUT or os.path.lexists(name) or not re.search(r"[*?[]", name):
        return [replace(settings, name=name)]
    else:
        files = list(filter(os.path.isfile, glob.glob(name, recursive=True)))
    if not files:
        raise TercetError(f"There is no file {'in' if Path(name).is_dir() else 'that matches'} {name}.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file))  # part2 before part10
    settings.notices.say(name, f"{len(files):,} files, from {files[0]} to {files[-1]}")
    return [replace(settings, name=file) for file in files]


def is_saved_dataset(name: Any) -> bool:
    markers = (("state.json", "dataset_info.json"), ("dataset_dict.json",))
    return is_path(name) and any(all(Path(name, file).is_file() for file in files) for files in markers)


def open_dataset(name: str, config: str | None = None, streaming: bool = False) -> Any:
    import datasets

    try:
        if is_saved_dataset(name):
            return datasets.load_from_disk(name)
        return datasets.load_dataset(name, config, streaming=streaming)
    except Exception as error:  # its errors share no base
        raise TercetError(f"Cannot load the dataset {name}: {' '.join(str(error).split())[:300]}") from error


def _dataset(data: Any, settings: Source, split: str) -> list[Source]:
    name = settings.name or f"the {type(data).__name__}"
    if isinstance(data, dict):
        if split not in data:
            if split != "train":
                return []
            raise TercetError(f"{name} has no split 'train', only {', '.join(map(str, data))}.")
        data, name = data[split], f"{name} ({split})"
    if callable(data):
        return [replace(settings, name=f"{getattr(data, '__name__', name)}()", objects=data)]
    if isinstance(data, Iterator):
        return [replace(settings, name=name, objects=OneShotRows(data))]
    if hasattr(data, "features"):  # of `datasets`
        files = [(file["filename"], os.stat(file["filename"]).st_mtime_ns) for file in getattr(data, "cache_files", ())]
        version = repr((data._fingerprint, files)) if files else None
        named, data = partial(with_label_names, features=data.features), data.with_format(None) if files else data
        rows = ResumableRows(data, named) if hasattr(data, "load_state_dict") else partial(named, data)
        return [replace(settings, name=name, objects=rows, version=version)]
    if not isinstance(data, Iterable) or hasattr(data, "columns"):  # a data frame iterates over its columns' names
        raise TercetError(f"Cannot read {name}. Give a path, a datasets.Dataset, or rows in a list or a generator.")
    return [replace(settings, name=name, objects=lambda: data)]


class OneShotRows:
    """A generator can be read only once. What set-up takes from it is kept, so that training can start from the top."""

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


def content_digest(sources: Iterable[Source]) -> str:
    """Changes with the content and its format, but not with a file's name or place."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(source.extension.encode())
        if source.objects is not None:
            for row in [source.version] if source.version else source.objects():
                digest.update(repr(row).encode(errors="replace"))
            continue
        check_rereadable(source)
        try:
            with open(source.name, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    return digest.hexdigest()


def check_rereadable(source: Source) -> None:
    is_pipe = source.name == STANDARD_INPUT or (os.path.exists(source.name) and not os.path.isfile(source.name))
    if is_pipe and source.objects is None:
        raise TercetError(f"{source} can be read only once, and a run reads its data more often. Save it to a file.")
