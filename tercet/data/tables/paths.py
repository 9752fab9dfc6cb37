"""Finds the values that a name in `--columns` stands for: a path such as `meta.topic`, or a join, `title+body`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..cells import parse_container, plain_name

_INDEX = re.compile(r"\[(\d*)\*?\]")  # `items[0]` is `items.0`, and `items[]` is `items`
_MAX_LISTED_DEPTH = 3


class Texts(list[str]):
    """Holds the strings of a list that the user named. Where one text is needed, they are its lines."""


class Path(NamedTuple):
    column: str
    keys: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.column, *self.keys))

    def follow(self, cells: Mapping[str, Any]) -> Any:
        """Return the value at this path in a row, or None."""
        value = _follow(cells.get(self.column), self.keys)
        is_texts = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        return Texts(value) if is_texts else value


def resolve_names(names: Sequence[str], given: Sequence[str]) -> list[str]:
    """Return the name of each column that is given by name or by number. An unknown name is returned as it is."""
    numbered = {str(number): name for number, name in enumerate(names, start=1)}
    known = numbered | {plain_name(name): name for name in names} | {name: name for name in names}
    chosen = [known.get(column.lower(), known.get(plain_name(column), column)) for column in given]
    if len(set(chosen)) < len(set(given)) and numbered.keys() >= set(given):
        return [numbered[column] for column in given]  # "1,2" must not give one column twice if the names are 0, 1
    return chosen


def parse_name(given: str, names: Sequence[str]) -> list[Path | None]:
    """Return the path of each part of a name, or None for a part that starts at no column. A real column wins."""
    (whole,) = resolve_names(names, [given])
    return [Path(whole, ())] if whole in names else [_parse_path(part.strip(), names) for part in given.split("+")]


def _parse_path(given: str, names: Sequence[str]) -> Path | None:
    steps = _INDEX.sub(lambda index: f".{index[1]}" if index[1] else "", given).split(".")
    for length in range(len(steps), 0, -1):  # a column's own name may have dots
        (column,) = resolve_names(names, [".".join(steps[:length])])
        if column in names:
            return Path(column, tuple(step.lower() for step in steps[length:]))
    return None


def _follow(value: Any, keys: Sequence[str]) -> Any:
    """Follow keys into objects, and numbers from 0 into lists. A key is followed in every item of a list."""
    if not keys:
        return value
    key, *rest = keys
    value = parse_container(value)
    if isinstance(value, Mapping):
        return next((_follow(item, rest) for name, item in value.items() if str(name).lower() == key), None)
    if not isinstance(value, list | tuple):
        return None
    if key.isdecimal() and len(key) < 10:
        return _follow(value[int(key)], rest) if int(key) < len(value) else None
    found = [own for item in value if (own := _follow(item, keys)) is not None]
    return [item for own in found for item in (own if isinstance(own, list) else [own])] or None


def inner_paths(column: str, cells: Iterable[Any]) -> list[str]:
    """Return the paths to the values inside a column's objects."""

    def below(path: str, value: Any, depth: int) -> Iterator[str]:
        if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
            yield from below(path, value[0], depth)
        elif not isinstance(value, Mapping):
            yield path
        elif depth < _MAX_LISTED_DEPTH:
            for key, item in value.items():
                yield from below(f"{path}.{str(key).lower()}", item, depth + 1)

    paths = dict.fromkeys(path for cell in cells for path in below(column, parse_container(cell), 0))
    return [path for path in paths if path != column]
