"""Accounts for the fields of a record that a task does not read. Each is named, or keeps rows from being learnt."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from ..cells import as_number, plain_name
from ..sources.source import SPLIT_NAMES, Source
from .columns import Column, Kind
from .table import Row, Table

_SHOWN_NAMES = 20
_TRUE = frozenset(("true", "1", "1.0", "yes"))
_FALSE = frozenset(("false", "0", "0.0", "no"))
_REJECTED = frozenset(("reject", "rejected", "ignore", "ignored"))
_EXCLUDING_NAMES = ("was_cancelled", "skip", "skipped", "ignore", "ignored", "exclude", "excluded", "discarded")
_WEIGHT_NAMES = ("weight", "sample_weight", "example_weight", "loss_weight")
_SPLIT_COLUMNS = ("split", "data_split", "partition", "subset", "set")


class Veto(NamedTuple):
    applies: Callable[[str], bool]  # to a cell, in lower case
    cause: str  # under which the rows are counted


def rows_to_learn(table: Table, used: Collection[str]) -> Iterator[Row]:
    """Return the rows that no field vetoes, and name the columns that are neither in `used` nor a veto."""
    source = table.source
    read = {*used, *(part for name in used for part in table.made_from.get(name, ()))}
    others = [column for column in table.columns if column.name not in read and column.name not in table.made_from]
    vetoes = {column.name: veto for column in others if (veto := find_veto(column, source))}
    obeyed = [
        name for name, veto in vetoes.items() if any(map(veto.applies, map(str.lower, table.column(name).values)))
    ]
    unused = [column for column in others if column.name not in obeyed and column.values]
    name_unused(source, [column.name or str(column.number) for column in unused])

    def is_kept(row: Row) -> bool:
        for name, veto in vetoes.items():
            if veto.applies(str(row.cells.get(name)).strip().lower()):
                source.counts.skipped[veto.cause] += 1
                return False
        return True

    return filter(is_kept, table.rows) if vetoes else table.rows


def name_unused(source: Source, names: Iterable[str], within: str = "") -> None:
    """Tell the user which fields are not read. `within` is the part of a record that has them, such as "a message"."""
    if unused := [name if name.isprintable() else repr(name) for name in dict.fromkeys(names)]:
        more = f" and {len(unused) - _SHOWN_NAMES:,} more" if len(unused) > _SHOWN_NAMES else ""
        source.say(f"not used{f' in {within}' if within else ''}: {', '.join(unused[:_SHOWN_NAMES])}{more}")


def names_splits(column: Column) -> bool:
    """Return whether a column says for each row whether it is for training, validation or testing."""
    return plain_name(column.name) in _SPLIT_COLUMNS and all(value.lower() in SPLIT_NAMES for value in column.values)


def find_veto(column: Column, source: Source) -> Veto | None:
    """Return the rule by which a column keeps rows from being learnt, if both its name and its values show one."""
    name = plain_name(column.name)
    values = {value.lower() for value in column.values}
    if not values:
        return None
    if name == "answer" and values <= {"accept", "accepted", *_REJECTED}:  # Prodigy
        return Veto(_REJECTED.__contains__, f"rows whose {name} is reject or ignore")
    if name.endswith("status") and values <= {"submitted", "validated", "completed", "pending", "draft", "discarded"}:
        return Veto("discarded".__eq__, f"rows whose {name} is discarded")  # Argilla
    if name in _EXCLUDING_NAMES and values <= _TRUE | _FALSE:
        return Veto(_TRUE.__contains__, f"rows that are marked as {name}")
    if name in _WEIGHT_NAMES and column.kind is Kind.NUMBER:
        weights = set(map(as_number, values))
        if name == "weight" and any((weight or 0) > 1 for weight in weights):  # such as a parcel's
            return None
        if weights - {0, 1}:
            source.say(f"rows count alike whatever their {name}, unless it is 0")
        return Veto(lambda cell: as_number(cell) == 0, f"rows whose {name} is 0")
    if names_splits(column):
        splits = {SPLIT_NAMES[value] for value in values}
        if source.split in splits and (source.split == "train" or len(splits) > 1):
            wanted = source.split
        elif source.split == "validation" and splits == {"train", "test"}:
            wanted = "test"
        else:
            return None
        return Veto(lambda cell: SPLIT_NAMES.get(cell, wanted) != wanted, f"rows whose {name} is not {wanted}")
    return None
