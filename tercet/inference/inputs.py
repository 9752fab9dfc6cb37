"""Turns what a caller gives to `evaluate`, `predict` or `translate` into sources, and loads the model for them.

Gives a published encoder that is used as it is the tokenizer which a training run would give it.

MERGED: rewrite this docstring as one idea.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.stored_model import OUR_CONFIGS, read_settings
from ..configuration.heads import BASE, MASKED_LM, PRETRAINING, head_of
from ..data.corpus.run_sources import reading_settings
from ..data.formats.registry import has_known_extension
from ..data.sources.datasets import OneShotRows, open_dataset
from ..data.sources.resolve import find_sources, sources_from_rows
from ..data.sources.source import Source
from ..errors import TercetError
from ..hub.download import ModelArgument, origin_of
from ..options.fields import fields_of, make_group, parse_values
from ..options.groups import TABLE_OPTIONS, DataOptions
from ..options.validation import check_combinations
from ..storage.own_files import FILE_LIST
from ..tokenization.normalization import lacks_capitals, with_normalization
from ..utils.logging import progress_bar

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def normalized_if_published(
    model: ModelArgument, loaded: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> PreTrainedTokenizerBase:
    """Return the tokenizer with the normalization that its vocabulary needs, if `model` is a plain pretrained encoder.

    Any other model keeps the tokenizer that it was trained with: one that tercet wrote, a sentence-transformers model,
    or one with the head of a task. `loaded` is the model that was built from `model`.
    """
    if loaded.config.family != "bert" or loaded.config.sentence_pooling:
        return tokenizer
    if head_of(type(loaded)) not in (BASE, MASKED_LM, PRETRAINING) or _is_from_tercet(model):
        return tokenizer
    return with_normalization(tokenizer, lacks_capitals(tokenizer))


def _is_from_tercet(model: ModelArgument) -> bool:
    origin = origin_of(model)
    model_type = (
        read_settings(origin)["model_type"] if isinstance(model, str | os.PathLike) else model.config.model_type
    )
    is_converted = bool(origin) and Path(origin, FILE_LIST).is_file()
    return model_type in OUR_CONFIGS or is_converted


_READING_OPTIONS = (*TABLE_OPTIONS, "dataset_name", "dataset_config_name")
_SECONDS_BEFORE_THE_BAR = 3


def is_one_text(inputs: Any) -> bool:
    """Return whether `inputs` is a single text. A string is a path if such a file exists, or if it looks like one."""
    if not isinstance(inputs, str):
        return False
    looks_like_a_file = len(inputs.split()) == 1 and has_known_extension(inputs) and "://" not in inputs
    return not (os.path.isfile(inputs) or looks_like_a_file)


def input_sources(model_columns: list[Any], inputs: Any, split: str, options: Mapping[str, Any]) -> list[Source]:
    """Return the sources of new inputs. The strings in a list are always texts, and never paths."""
    known = fields_of(DataOptions)
    values = parse_values(options, {name: known[name] for name in _READING_OPTIONS})
    check_combinations(values)
    settings = reading_settings(make_group(DataOptions, values), model_columns)
    is_one_row = isinstance(inputs, Mapping) and all(isinstance(value, str) for value in inputs.values())
    if is_one_text(inputs) or is_one_row:
        inputs = [inputs]
    data = choose_data(inputs, values, split)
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


def row_progress(title: str, rows: Iterable[Any] | None, total: int | None = None, shown: bool = True) -> tqdm:
    """Make a progress bar that appears once the work has taken a few seconds."""
    if not shown:
        return tqdm(rows, disable=True)
    return progress_bar(rows, desc=title, total=total, unit=" rows", delay=_SECONDS_BEFORE_THE_BAR)


def require_at_least(least: float, **numbers: float | None) -> None:
    for name, value in numbers.items():
        if value is not None and not value >= least:
            raise TercetError(f"--{name} must be at least {least}, not {value}.")


@contextmanager
def without_dropout(model: "PreTrainedModel") -> Iterator[None]:
    """Put a model into eval mode, and afterwards back into the mode that its owner had it in."""
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
