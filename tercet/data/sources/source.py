"""One file or dataset, with the user's settings for reading it. Every reader takes one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ...errors import TercetError
from .counts import DataCounts, Notices

STANDARD_INPUT = "-"
ARCHIVE_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")
DATASET = ".dataset"  # stands for the extension of rows that come from no file

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Source:
    name: str  # a path, or what messages call a dataset
    columns: Sequence[str] = ()
    encoding: str | None = None
    skip_bad_rows: bool = False
    counts: DataCounts = field(default_factory=DataCounts)
    notices: Notices = field(default_factory=Notices)
    objects: Callable[[], Iterable[Any]] | None = None  # the rows of a dataset
    version: str | None = None  # of a dataset that can tell whether it has changed without being read
    one_of_several: bool = False
    cut_off: bool = False  # set once a damaged end has been skipped

    def __str__(self) -> str:
        return "standard input" if self.name == STANDARD_INPUT else self.name

    @property
    def extension(self) -> str:
        """`.tsv` for `Pairs.TSV.gz`."""
        path = Path(self.name.lower())
        return DATASET if self.objects else Path(path.stem if path.suffix in ARCHIVE_EXTENSIONS else path).suffix

    def say(self, choice: str) -> None:
        """Tell the user what was taken for what. Of many files that are read alike, only the first is named."""
        self.notices.say(str(self), choice)

    def refuse(self, error: TercetError, cause: str) -> None:
        """Raise the error about one row, unless the user has asked to skip such rows."""
        if not self.skip_bad_rows:
            raise error
        if not self.counts.skipped[cause]:
            self.notices.say("Skipping", str(error).rstrip("."))
        self.counts.skipped[cause] += 1

    def each(self, convert: Callable[[Item], Result], rows: Iterable[Item]) -> Iterator[Result]:
        """`map`, where a row that does not convert may be skipped."""
        for row in rows:
            try:
                result = convert(row)
            except TercetError as error:
                self.refuse(error, "broken rows")
            else:
                yield result
