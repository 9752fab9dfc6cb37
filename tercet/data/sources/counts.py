"""Counts of the input that was not used as it came, and the notices about how it was read."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NotRequired, Self, TypedDict

from ...utils.logging import logger

CountsDict = dict[str, dict[str, int]]  # by action, then by cause
_ACTIONS = ("skipped", "cut", "repaired")


@dataclass
class DataCounts:
    """How many examples were skipped, cut or repaired, by cause. A cause is a phrase such as "rows without text"."""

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
    """One column of a table: what it holds, and what the task uses it for. It holds none of the user's cells."""

    name: str
    kind: str
    role: str | None  # None for a column that is not read
    script: NotRequired[str]  # of a column of text
    label_names: NotRequired[list[str]]  # of a column whose labels or tags are numbers


@dataclass
class Notices:
    """Tells the user each choice that a reader made, once, however often the file is read."""

    subjects: dict[str, str] = field(default_factory=dict)  # by choice: the file that it was first made for
    columns: list[ColumnRole] = field(default_factory=list)  # of the first table that was read

    def say(self, subject: str, choice: str) -> None:
        if choice not in self.subjects:
            self.subjects[choice] = subject
            logger.info(f"{subject}: {choice}.")
