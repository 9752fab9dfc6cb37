"""Finds, in a new table, the columns that a model was trained on or that the first file of a run had."""

from collections.abc import Collection, Sequence

from ..sources.counts import ColumnRole
from ..sources.source import Source
from .profiles import Column, Kind


def earlier_columns(source: Source, roles: Collection[str]) -> Sequence[ColumnRole]:
    """Return the model's columns, or else those of the run's first table, if any of them had one of `roles`."""
    for columns in (source.model_columns, source.notices.columns):
        if any(column["role"] in roles for column in columns):
            return columns
    return ()


def names_of_numbered_labels(source: Source) -> Sequence[str]:
    """Return --label_names, or else the names that the model was trained with."""
    remembered = (column["label_names"] for column in source.model_columns if "label_names" in column)
    return source.label_names or next(remembered, ())


def for_model(columns: Sequence[ColumnRole]) -> list[ColumnRole]:
    """Return the columns as a model's config keeps them. A config is published, so unread columns lose their names."""
    return [
        column if column["role"] or column["name"].isdecimal() else ColumnRole(name="", kind=column["kind"], role=None)
        for column in columns
    ]


def match_columns(
    columns: Sequence[Column], earlier: Sequence[ColumnRole], roles: Collection[str]
) -> dict[str, str | None]:
    """Return the earlier role of each column that is found again. An earlier column that was not read has None.

    Columns are matched by name. If either table has no header, they are matched by position, provided that all of them
    hold what they held before. The new table may lack the columns whose role is not among `roles`, such as the label.
    """
    names = [column.name for column in columns]
    if not _are_numbers(names) and not _are_numbers([column["name"] for column in earlier]):
        return {column["name"]: column["role"] for column in earlier if column["name"] in names}
    for layout in (earlier, [column for column in earlier if column["role"] in (None, *roles)]):
        if len(layout) == len(columns) and all(map(_holds_the_same, columns, layout)):
            return {name: column["role"] for name, column in zip(names, layout, strict=True)}
    return {}


def _are_numbers(names: Sequence[str]) -> bool:
    return names == [str(number) for number in range(1, len(names) + 1)]


def _holds_the_same(column: Column, earlier: ColumnRole) -> bool:
    """Compare loosely, since a few rows cannot tell a category from a short text, or an id from a number."""
    if column.kind is Kind.EMPTY or earlier["kind"] == Kind.EMPTY:
        return earlier["role"] in (None, "label")
    if earlier["kind"] == Kind.TEXT:
        return column.kind is Kind.TEXT and column.script == earlier.get("script", column.script)
    if earlier["kind"] in (Kind.ID, Kind.NUMBER):
        return column.kind == earlier["kind"] or (len(column.values) < 10 and not column.has_sentences)
    return column.kind == earlier["kind"] or (column.kind is Kind.TEXT and not column.has_sentences)
