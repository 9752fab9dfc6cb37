"""Turns the inputs and keywords of a public function into sources. This module needs no torch."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from ..data.corpus.run_sources import reading_settings
from ..data.formats.registry import has_known_extension
from ..data.sources.datasets import OneShotRows, open_dataset
from ..data.sources.resolve import find_sources, sources_from_rows
from ..data.sources.source import ColumnRole, Source
from ..errors import TercetError
from ..options.fields import fields_of, make_group, parse_values
from ..options.groups import TABLE_OPTIONS, DataOptions
from ..options.keywords import options_among
from ..options.validation import check_combinations
from ..tokenization.readability import Readability
from ..utils.logging import progress_bar

_READING_OPTIONS = (*TABLE_OPTIONS, "dataset_name", "dataset_config_name")
_SECONDS_BEFORE_THE_BAR = 3


def is_one_text(inputs: Any) -> bool:
    """Return whether `inputs` is a single text. A string is a path if such a file exists, or if it looks like one."""
    if not isinstance(inputs, str):
        return False
    looks_like_a_file = len(inputs.split()) == 1 and has_known_extension(inputs) and "://" not in inputs
    return not (os.path.isfile(inputs) or looks_like_a_file)


def input_sources(inputs: Any, model_columns: Sequence[ColumnRole], keywords: Mapping[str, Any]) -> list[Source]:
    """Return the sources of new inputs, read as the caller's `keywords` say. A string in a list is never a path."""
    values = parse_values(options_among(keywords, _READING_OPTIONS), fields_of(DataOptions))
    check_combinations(values)
    settings = reading_settings(make_group(DataOptions, values), model_columns)
    is_one_row = isinstance(inputs, Mapping) and all(isinstance(value, str) for value in inputs.values())
    data = choose_data([inputs] if is_one_text(inputs) or is_one_row else inputs, values, keywords["split"])
    if isinstance(data, list | tuple) and not (data and all(isinstance(item, os.PathLike) for item in data)):
        return sources_from_rows(data, settings)
    return find_sources(data, settings)


def choose_data(inputs: Any, values: Mapping[str, Any], split: str) -> Any:
    """Return `inputs`, or else the dataset that `values` name. Of a dataset with splits, return `split`."""
    name = values.get("dataset_name")
    if name is not None and inputs is not None:
        raise TercetError("Give files or --dataset_name, not both.")
    if name is None and inputs is None:
        raise TercetError("There are no inputs. Give texts, rows, a file, or --dataset_name.")
    data = inputs if name is None else open_dataset(name, values.get("dataset_config_name"))
    if not isinstance(data, dict):
        return data
    if split not in data:
        splits = ", ".join(map(str, data))
        raise TercetError(f"{name or 'The dataset'} has no split {split!r}. Choose with --split: {splits}.")
    return data[split]


def read_once(source: Source) -> None:
    """Let a generator's rows go once they are read, so that it may give more rows than memory holds."""
    if isinstance(source.objects, OneShotRows):
        source.objects.keeping = False


def row_progress(title: str, total: int | None, shown: bool = True) -> tqdm:
    """Make a progress bar that appears once the work has taken a few seconds."""
    if not shown:
        return tqdm(disable=True)
    return progress_bar(desc=title, total=total, unit=" rows", delay=_SECONDS_BEFORE_THE_BAR)


def require_at_least(least: float, **numbers: float | None) -> None:
    for name, value in numbers.items():
        if value is not None and not value >= least:
            raise TercetError(f"--{name} must be at least {least}, not {value}.")


def require_readable(text: str, tokenizer: Any, family: str) -> None:
    readability = Readability(tokenizer, family)
    readability.judge([[text]])
    readability.require_most()
