"""The sources that a run's options name."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ...data.sources.counts import DataCounts, Notices
from ...data.sources.resolve import content_digest, find_sources, is_path, is_saved_dataset, open_dataset
from ...data.sources.source import Source
from ...errors import TercetError
from ..options import TrainingOptions

Split = list[tuple[Source, Source | None]]  # each source, with its aligned targets if it has any


@dataclass
class Inputs:
    training: Split
    validation: Split
    tally: DataCounts  # of reading them
    notices: Notices | None = None

    @classmethod
    def of(cls, options: TrainingOptions) -> Self:
        settings = Source("", options.columns or (), options.encoding, options.skip_bad_rows)
        data = options.train_file
        if is_path(name := options.dataset_name or data) and (options.dataset_name or is_saved_dataset(name)):
            data = open_dataset(name, options.dataset_config_name, options.streaming)
            settings = replace(settings, name=name)
        elif options.dataset_name is not None:
            data = options.dataset_name
        training = _split(data, options.train_target_file, settings, "train")
        if options.validation_file is not None:
            settings = replace(settings, name="")
            validation = _split(options.validation_file, options.validation_target_file, settings, "validation")
            if not validation:
                raise TercetError("The dataset in --validation_file has no split 'validation'. Name one of its splits.")
        else:
            validation = _split(data, None, settings, "validation") if isinstance(data, dict) else []
        return cls(training, validation, settings.counts, settings.notices)

    def digest(self) -> list[str]:
        """Of the training and of the validation data."""
        return [content_digest(sources_of(split)) for split in (self.training, self.validation)]


def _split(data: Any, targets: Any, settings: Source, name: str) -> Split:
    sources = [] if data is None else find_sources(data, settings, name)
    if targets is None:
        return [(source, None) for source in sources]
    partners = find_sources(targets, settings, name)
    if len(partners) != len(sources):
        raise TercetError(f"There are {len(sources)} files of sources, but {len(partners)} of targets.")
    if any(source.objects for source in (*sources, *partners)):
        raise TercetError("Only text files can be aligned. Give a dataset with both texts in each row.")
    return list(zip(sources, partners, strict=True))


def sources_of(split: Split) -> list[Source]:
    return [source for aligned in split for source in aligned if source]


def names_of(split: Split) -> str:
    return str(split[0][0]) + (f" and {len(split) - 1:,} more" if len(split) > 1 else "")
