"""Finds the training and validation sources that the data options name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import TercetError
from ...options.groups import DataOptions
from ..sources.datasets import is_path, is_saved_dataset, open_dataset
from ..sources.resolve import find_sources
from ..sources.source import ColumnRole, DataCounts, Notices, Source
from .splits import has_validation_split, of_split

Split = Sequence[tuple[Source, Source | None]]  # each source, with its file of aligned targets if it has one


@dataclass(frozen=True)
class RunSources:
    training: Split = ()
    validation: Split = ()
    notices: Notices = field(default_factory=Notices)

    @property
    def first(self) -> tuple[Source, Source | None] | None:
        """Return the source by which a task recognizes its data. Reading this copy adds nothing to the run's counts."""
        return next(iter(counting_into(DataCounts(), self.training or self.validation)), None)


def resolve_sources(options: DataOptions, model_columns: Sequence[ColumnRole] = ()) -> RunSources:
    """Find the sources of both splits. A dataset's own validation split is used, unless files are given for that."""
    template = reading_settings(options, model_columns)
    data = options.train_file if options.dataset_name is None else options.dataset_name
    if is_path(data) and (options.dataset_name is not None or is_saved_dataset(data)):
        template = replace(template, name=data)
        data = open_dataset(data, options.dataset_config_name, options.streaming)
    training = _find_split(data, options.train_target_file, template, "train")

    validation: Split = ()
    if options.validation_file is not None:
        template = replace(template, name="")
        validation = _find_split(options.validation_file, options.validation_target_file, template, "validation")
        if not validation:
            raise TercetError("The dataset in --validation_file has no split 'validation'. Name one of its splits.")
    elif isinstance(data, dict) or (
        options.train_target_file is None and has_validation_split(data, sources_of(training))
    ):
        validation = _find_split(data, None, template, "validation")
    return RunSources(training, validation, template.notices)


def reading_settings(options: DataOptions, model_columns: Sequence[ColumnRole] = ()) -> Source:
    """Return a source without a name, from which the real sources copy how they are read."""
    return Source(
        "",
        columns=options.columns or (),
        encoding=options.encoding,
        skip_bad_rows=options.skip_bad_rows,
        sheet=options.sheet,
        header=options.header,
        delimiter=options.delimiter and options.delimiter.replace("\\t", "\t"),
        label_columns=options.label_columns or (),
        label_names=options.label_names or (),
        model_columns=model_columns,
    )


def _find_split(data: Any, targets: Any, template: Source, name: str) -> Split:
    sources = [] if data is None else find_sources(data, template, name)
    if targets is None:
        return [(source, None) for source in of_split(sources, data, name)]
    target_sources = find_sources(targets, template, name)
    if len(target_sources) != len(sources):
        raise TercetError(f"There are {len(sources)} files of sources, but {len(target_sources)} of targets.")
    if any(source.objects for source in (*sources, *target_sources)):
        raise TercetError("Only text files can be aligned. Give a dataset with both texts in each row.")
    return list(zip(sources, target_sources, strict=True))


def counting_into(counts: DataCounts, split: Split) -> Split:
    """Return a copy of `split` for one pass over the data, whose readers count what they skip into `counts`."""
    return [(replace(source, counts=counts), targets and replace(targets, counts=counts)) for source, targets in split]


def sources_of(split: Split) -> list[Source]:
    return [source for aligned in split for source in aligned if source]


def name_of(split: Split) -> str:
    """Name a split in a message: its first file, and how many more there are."""
    first = str(split[0][0])
    return f"{first} and {len(split) - 1:,} more" if len(split) > 1 else first
