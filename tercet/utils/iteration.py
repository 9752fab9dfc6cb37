"""Walks through iterators, with only a few items in memory."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")


def peek(items: Iterable[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """Return the first `count` items, and an iterator over all items, those included."""
    rest = iter(items)
    first = list(islice(rest, count))
    return first, chain(first, rest)


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items, and make each in another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(lambda: list(islice(items, 1)))
        while ready := coming.result():
            coming = worker.submit(lambda: list(islice(items, 1)))
            yield ready[0]
