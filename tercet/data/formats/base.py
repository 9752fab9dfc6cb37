"""Defines what a file format provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..sources.source import Source

NumberedCells = tuple[int, list[str]]  # the number of a row's last line, and the row's cells
LocatedObject = tuple[str, Any]  # the file and line for messages, and the value that is there
BLANK_LINE: dict[str, Any] = {}  # the value of a blank line, which is no example but keeps its place in an output


class Layout(Enum):
    """Says how a format arranges its data, and so what its `read` yields."""

    TABLE = auto()  # `NumberedCells`; the first rows may be a title and a header
    OBJECTS = auto()  # `LocatedObject`s, each with named fields
    LINES = auto()  # lines of text; for a task that needs columns, `read` splits them into `NumberedCells`


@dataclass(frozen=True)
class Format:
    name: str
    extensions: tuple[str, ...]  # in lower case, with the dot
    layout: Layout
    read: Callable[[Source], Iterator[Any]]
    splits_at_tabs: bool = False  # whether a row is a line of the file, with TABs between the cells
    equal_row_lengths: bool = False  # whether a row with more cells than the first is an error even without a header
    # Tells from the start of a file whether the file is in this format. It is called only if the extension is .txt or
    # unknown. The encoding is not known yet, so only ASCII characters are sure to be right.
    recognizes: Callable[[str], bool] | None = None
