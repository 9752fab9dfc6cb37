"""Works through many texts in order, in steps of similar length and with a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from ..utils.iteration import chunks

Item = TypeVar("Item")
Result = TypeVar("Result")

SORTED_TEXTS = 2048  # so many texts are sorted by length, so that a batch needs little padding


def by_length(
    function: Callable[[list[Item]], Iterable[Result]],
    items: Iterable[Item],
    length: Callable[[Item], int],
    step: int,
    progress: tqdm,
) -> Iterator[Result]:
    """Yield the result for each item, in order. `function` gets `step` items at a time, and then the bar moves."""
    for chunk in chunks(items, SORTED_TEXTS):
        results: dict[int, Result] = {}
        for rows in chunks(sorted(range(len(chunk)), key=lambda row: length(chunk[row])), step):
            results.update(zip(rows, function([chunk[row] for row in rows]), strict=True))
            progress.update(len(rows))
        yield from (results[row] for row in range(len(chunk)))
