"""Describes one file or dataset, with the user's settings for reading it. Every reader takes a `Source`.

Through the source, a reader also counts the rows that it skips, and tells the user the choices that it makes.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict, TypeVar

from ...errors import TercetError
from ...utils.logging import logger

STANDARD_INPUT = "-"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval", "验证", "验证集"), "validation"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}
_ACTIONS = ("skipped", "cut", "repaired")
_COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")

Item = TypeVar("Item")
Result = TypeVar("Result")
CountsDict = dict[str, dict[str, int]]  # by action, then by cause


@dataclass
class DataCounts:
    """Counts the examples that were skipped, cut or repaired, by cause. A cause is a phrase: "rows without text"."""

    skipped: Counter[str] = field(default_factory=Counter)
    cut: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)

    @classmethod
    def from_dict(cls, counts: CountsDict) -> Self:
        return cls(*(Counter(counts.get(action, {})) for action in _ACTIONS))

    def to_dict(self) -> CountsDict:
        """Return the counts as metrics.json holds them, without the causes that never occurred."""
        return {action: dict(+getattr(self, action)) for action in _ACTIONS}

    def __add__(self, other: "DataCounts") -> "DataCounts":
        return DataCounts(self.skipped + other.skipped, self.cut + other.cut, self.repaired + other.repaired)

    def __sub__(self, other: "DataCounts") -> "DataCounts":
        return DataCounts(self.skipped - other.skipped, self.cut - other.cut, self.repaired - other.repaired)

    def report(self) -> None:
        """Log one line for each cause."""
        for action, causes in self.to_dict().items():
            for cause, count in causes.items():
                logger.warning(f"{action.capitalize()} {count:,}: {cause}.")


class ColumnRole(TypedDict):
    """Describes what a column holds, and what the task uses it for. None of the user's cells is kept here."""

    name: str
    kind: str
    role: str | None  # None for a column that is not read
    script: NotRequired[str]  # only for a column of text
    label_names: NotRequired[list[str]]  # only for a column whose labels or tags are numbers
    separator: NotRequired[str]  # only for a column whose labels are joined by an unusual sign


@dataclass
class Notices:
    """Tells the user each choice that a reader made, once, however often the file is read."""

    subjects: dict[str, str] = field(default_factory=dict)  # for each choice, the first file that led to it
    columns: list[ColumnRole] = field(default_factory=list)  # the columns of the first table that was read

    def say(self, subject: str, choice: str) -> None:
        if choice not in self.subjects:
            self.subjects[choice] = subject
            logger.info(f"{subject}: {choice}.")


class SilentNotices(Notices):
    """Tells the user nothing, for a reading that is only a trial."""

    def say(self, subject: str, choice: str) -> None:
        self.subjects.setdefault(choice, subject)


def choose_split(names: Iterable[str], wanted: str) -> str | None:
    """Return the name that stands for a split, among names of which one is `train`. A test split may validate."""
    by_split = {SPLIT_NAMES.get(name.lower()): name for name in reversed(list(names))}
    return by_split.get(wanted, by_split.get("test")) if "train" in by_split else None


def file_extension(name: str) -> str:
    """Return the extension in lower case and without the compression's: `.tsv` for `Pairs.TSV.gz`."""
    path = Path(name.lower())
    if path.suffix in _COMPRESSION_EXTENSIONS:
        path = Path(path.stem)
    return path.suffix


@dataclass
class Source:
    name: str  # a path, or the name of a dataset in messages
    columns: Sequence[str] = ()
    encoding: str | None = None
    skip_bad_rows: bool = False
    sheet: str | None = None
    header: bool | None = None  # whether the first row names the columns; None to find out
    delimiter: str | None = None
    label_columns: Sequence[str] = ()
    label_names: Sequence[str] = ()
    model_columns: Sequence[ColumnRole] = ()  # the columns that a trained model read from its training data
    counts: DataCounts = field(default_factory=DataCounts)
    notices: Notices = field(default_factory=Notices)
    objects: Callable[[], Iterable[Any]] | None = None  # gives the rows of a dataset; None for a file
    version: str | None = None  # changes with a dataset's content, so that the digest need not read the rows
    one_of_several: bool = False  # whether the user gave other files together with this file
    split: str | None = None  # "train" or "validation", if a run reads the source for that
    folder: str | None = None  # among files in several folders: this one's, below their common folder
    reader: Callable[["Source"], Iterable[Any]] | None = (
        None  # the task's, with which advice is tried before it is given
    )
    cut_off: bool = False  # becomes true when the damaged end of a compressed file is skipped
    read_sheet: str | None = None  # becomes the name of the sheet, when a workbook is read

    def __str__(self) -> str:
        return "standard input" if self.name == STANDARD_INPUT else self.name

    def say(self, choice: str) -> None:
        """Tell the user a choice that a reader made. If many files lead to one choice, only the first is named."""
        self.notices.say(str(self), choice)

    def raise_or_skip(self, error: TercetError, cause: str) -> None:
        """Raise the error about one row. With `skip_bad_rows`, count the row under `cause` instead."""
        if not self.skip_bad_rows:
            raise error
        if not self.counts.skipped[cause]:
            self.notices.say("Skipping", str(error).rstrip("."))
        self.counts.skipped[cause] += 1

    def map_rows(self, convert: Callable[[Item], Result], rows: Iterable[Item]) -> Iterator[Result]:
        """Convert each row. With `skip_bad_rows`, a row that raises a `TercetError` is counted and skipped."""
        for row in rows:
            try:
                result = convert(row)
            except TercetError as error:
                self.raise_or_skip(error, "broken rows")
            else:
                yield result
