"""Finds the sources in what the user gives, such as files, a folder or a pattern, and hashes their content."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from ...errors import TercetError
from ...storage.own_files import own_paths
from .datasets import dataset_sources, is_path, is_saved_dataset, open_dataset
from .source import STANDARD_INPUT, Source, file_extension

_NOT_DATA = re.compile(r"(\.|~\$|__MACOSX|readme|licen[cs]e|thumbs\.db|desktop\.ini)", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")


def find_sources(given: Any, settings: Source, split: str = "train") -> list[Source]:
    """Return a copy of `settings` for each file or dataset in `given`. A string, also in a list, is a path.

    A dataset with splits gives `split`. A missing `train` split is an error; any other missing split gives no source.
    """
    if is_path(given):
        given = [given]
    if not isinstance(given, list | tuple) or not all(map(is_path, given)):
        return dataset_sources(given, settings, split)
    sources = [source for name in given for source in _sources_at_path(os.fspath(name), settings, split)]
    return [replace(source, one_of_several=len(sources) > 1) for source in sources]


def sources_from_rows(rows: Any, settings: Source) -> list[Source]:
    """Return the source for rows in memory: strings, tuples or dicts. A string is always a text, and never a path.

    `rows` is one string or dict, a list, a generator, a DataFrame or a dataset. An empty list gives no source.
    """
    if isinstance(rows, str | Mapping):
        rows = [rows]
    if hasattr(rows, "__len__") and len(rows) == 0:
        return []
    return dataset_sources(rows, settings)


def _sources_at_path(name: str, settings: Source, split: str) -> list[Source]:
    if is_saved_dataset(name):
        return dataset_sources(open_dataset(name), replace(settings, name=name), split)
    if Path(name).is_dir():
        inside = (path.relative_to(name) for path in Path(name).rglob("*") if path.is_file())
        files = [str(Path(name, path)) for path in inside if not any(map(_NOT_DATA.match, path.parts))]
    elif name == STANDARD_INPUT or os.path.lexists(name) or not _WILDCARD.search(name):
        return [replace(settings, name=name)]
    else:
        files = list(filter(os.path.isfile, glob.glob(name, recursive=True)))
    files = _without_results(files, name)
    if not files:
        raise TercetError(f"There is no file {'in' if Path(name).is_dir() else 'that matches'} {name}.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file))  # part2 before part10
    settings.notices.say(name, f"{len(files):,} files, from {files[0]} to {files[-1]}")
    return [replace(settings, name=file) for file in files]


def _without_results(files: list[str], name: str) -> list[str]:
    """Leave out what tercet has written into output folders within the folder or the pattern `name`."""
    top = Path(name)
    if not top.is_dir():
        top = Path(*takewhile(lambda part: not _WILDCARD.search(part), top.parts))
    own_in = cache(own_paths)

    def is_result(path: Path) -> bool:
        folders = path.parents[: len(path.parts) - len(top.parts)]
        return any(not own_in(folder).isdisjoint((path, *folders)) for folder in folders)

    return [file for file in files if not is_result(Path(file))]


def content_digest(sources: Iterable[Source]) -> str:
    """Hash the content and the extension of each source, but not its name or folder.

    Checkpoints store the result, so it must stay the same from release to release.
    """
    digest = hashlib.sha256()
    for source in sources:
        if source.objects is not None:
            digest.update(b".dataset")
            for row in [source.version] if source.version else source.objects():
                digest.update(repr(row).encode(errors="replace"))
            continue
        check_rereadable(source)
        digest.update(file_extension(source.name).encode())
        try:
            with open(source.name, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise TercetError(f"Cannot read {source}: {error.strerror}.") from error
    return digest.hexdigest()


def check_rereadable(source: Source) -> None:
    """Refuse standard input and other pipes, which give their content only once."""
    is_pipe = source.name == STANDARD_INPUT or (os.path.exists(source.name) and not os.path.isfile(source.name))
    if is_pipe and source.objects is None:
        raise TercetError(f"{source} can be read only once, but a run reads its data several times. Save it to a file.")
