"""Keeps bookmarks in a `datasets.IterableDataset`, so that a resumed run can jump to where it stopped."""

import copy
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...utils.iteration import peek

# Checkpoints store a bookmark as JSON. It holds the dataset's `state`, the number of rows (`row`) and of `records`
# before that state, and a checksum of the `next` row.
Bookmark = dict[str, Any]
_ROWS_PER_BOOKMARK = 100


@dataclass
class Cursor:
    """Tracks the position in a stream. `ResumableRows` shares it with the code that takes the reader's records."""

    head: int  # this many records are always read, because a reader chooses its columns from the first rows
    goal: Bookmark | None = None  # where to jump after the head
    records: int = 0  # records taken so far; when a row is requested, all records of earlier rows have been taken
    latest: Bookmark | None = None


@dataclass
class ResumableRows:
    """Gives the rows of an iterable dataset. With a `cursor`, it also writes bookmarks and jumps to one."""

    dataset: Any
    convert: Callable[[Iterable[Any]], Iterator[Any]]
    cursor: Cursor | None = None

    def __call__(self) -> Iterator[Any]:
        return self.convert(self.dataset)

    def numbered(self) -> Iterator[tuple[int, Any]]:
        """Yield each row with its number, counted from 1."""
        cursor = self.cursor
        dataset = copy.copy(self.dataset)
        rows = self.convert(dataset)
        number = 0
        while True:
            past_head = cursor is not None and cursor.records >= cursor.head
            if cursor and past_head and (goal := cursor.goal):
                cursor.goal = None
                if goal["row"] > number and (opened := self._open_at(goal)):
                    dataset, rows = opened
                    number = goal["row"]
                    cursor.records = goal["records"]
                    cursor.latest = goal
                    past_head = False  # no new bookmark here: the dataset has already read one row ahead
            state = _to_json(dataset.state_dict()) if past_head and number % _ROWS_PER_BOOKMARK == 0 else None
            if (row := next(rows, None)) is None:
                return
            if cursor and state:
                cursor.latest = {"state": state, "row": number, "records": cursor.records, "next": _checksum(row)}
            number += 1
            yield number, row

    def _open_at(self, bookmark: Bookmark) -> tuple[Any, Iterator[Any]] | None:
        """Return the dataset at the bookmark and its rows, or None if the next row is not the bookmark's.

        That happens with a shuffled dataset, whose state does not include the shuffle buffer.
        """
        dataset = copy.copy(self.dataset)  # the original must not keep the loaded state for later epochs
        try:
            dataset.load_state_dict(bookmark["state"])
            first, rows = peek(self.convert(dataset), 1)
        except (KeyError, IndexError, TypeError):  # the state belongs to a dataset that was built differently
            return None
        return (dataset, rows) if list(map(_checksum, first)) == [bookmark["next"]] else None


def _to_json(state: Any) -> Any:
    """Return the state as JSON would restore it, or None if JSON cannot hold it."""
    try:
        return json.loads(json.dumps(state))
    except TypeError:
        return None


def _checksum(row: Any) -> int:
    return zlib.crc32(ascii(row).encode())
