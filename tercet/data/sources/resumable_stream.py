"""Bookmarks in a `datasets.IterableDataset`, from which a resumed run goes on without reading what lies between."""

import copy
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...utils.iteration import peek

Bookmark = dict[str, Any]
_ROWS_A_BOOKMARK = 100


@dataclass
class Cursor:
    """Shared with whoever takes the records that the rows are made into."""

    head: int  # records that are always read, since a reader makes its choices by them and looks ahead among them
    goal: Bookmark | None = None
    records: int = 0  # that have been taken. When a row is asked for, they are all those of the rows before it.
    latest: Bookmark | None = None


@dataclass
class ResumableRows:
    dataset: Any
    convert: Callable[[Iterable[Any]], Iterator[Any]]
    cursor: Cursor | None = None

    def __call__(self) -> Iterator[Any]:
        return self.convert(self.dataset)

    def numbered(self) -> Iterator[tuple[int, Any]]:
        cursor, dataset = self.cursor, copy.copy(self.dataset)
        rows, number = self.convert(dataset), 0
        while True:
            past_head = cursor is not None and cursor.records >= cursor.head
            if cursor and past_head and (goal := cursor.goal):
                cursor.goal = None
                if goal["row"] > number and (found := self._from(goal)):
                    (dataset, rows), number = found, goal["row"]
                    cursor.records, cursor.latest, past_head = goal["records"], goal, False
            state = _as_json(dataset.state_dict()) if past_head and number % _ROWS_A_BOOKMARK == 0 else None
            if (row := next(rows, None)) is None:
                return
            if cursor and state:
                cursor.latest = {"state": state, "row": number, "records": cursor.records, "next": _digest(row)}
            number += 1
            yield number, row

    def _from(self, bookmark: Bookmark) -> tuple[Any, Iterator[Any]] | None:
        """The dataset there, and its rows. None for a shuffled one, whose state lacks its buffer."""
        dataset = copy.copy(self.dataset)  # a loaded state would stay with it in later epochs
        try:
            dataset.load_state_dict(bookmark["state"])
            first, rows = peek(self.convert(dataset), 1)
        except (KeyError, IndexError, TypeError):  # the state of a dataset that is put together otherwise
            return None
        return (dataset, rows) if list(map(_digest, first)) == [bookmark["next"]] else None


def _as_json(state: Any) -> Any:
    try:
        return json.loads(json.dumps(state))
    except TypeError:
        return None


def _digest(row: Any) -> int:
    return zlib.crc32(ascii(row).encode())
