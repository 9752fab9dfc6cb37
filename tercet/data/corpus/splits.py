"""Finds the splits inside what was given as one: a folder with `train/` and `test/`, or one JSON object of splits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.json import splits_in
from ..sources.datasets import is_path
from ..sources.source import SPLIT_NAMES, Source, choose_split


def of_split(sources: Sequence[Source], given: Any, split: str) -> list[Source]:
    """Return the sources that hold a split. Each knows that split, and its folder if the files lie in several."""
    folders = _split_folders(sources, given) if sources else {}
    if chosen := choose_split(folders, split):
        others = ", ".join(name for name in folders if name != chosen)
        sources[0].notices.say(os.fspath(given), f"the folder {chosen} is read as the {split} split, without {others}")
        sources = folders[chosen]
    parents = [os.path.dirname(os.path.abspath(source.name)) for source in sources]
    if len(set(parents)) < 2 or any(source.objects for source in sources):
        return [replace(source, split=split) for source in sources]
    common = os.path.commonpath(parents)
    below = ("/".join(Path(parent).relative_to(common).parts) for parent in parents)
    return [replace(source, split=split, folder=folder) for source, folder in zip(sources, below, strict=True)]


def has_validation_split(given: Any, training: Sequence[Source]) -> bool:
    """Return whether the folder or the file of the training data holds a validation split too."""
    if not is_path(given) or training[0].objects:
        return False
    if os.path.isdir(given):
        names = [path.name for path in Path(given).iterdir() if path.is_dir()]
    else:
        names = splits_in(training[0]) if len(training) == 1 else []
    return {"train", "validation"} <= {SPLIT_NAMES.get(name.lower()) for name in names}


def _split_folders(sources: Sequence[Source], given: Any) -> dict[str, list[Source]]:
    """Return the files in each subfolder that is named after a split. A lone such folder is no split."""
    if not is_path(given) or not os.path.isdir(given) or sources[0].objects:
        return {}
    folders: dict[str, list[Source]] = {}
    for source in sources:
        top, *below = Path(source.name).relative_to(given).parts
        if below and top.lower() in SPLIT_NAMES:
            folders.setdefault(top, []).append(source)
    return folders if len(folders) > 1 else {}
