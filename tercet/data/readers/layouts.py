"""Reads two layouts of rows that other tools write.

Alpaca has an instruction, an optional input and an output. Label Studio has tasks, each with data and annotations.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import TercetError
from ..cells import as_labels, parse_container
from ..sources.source import DataCounts
from ..tables.table import Row, Table, as_table, object_row

CHOSEN_COLUMNS = ("chosen", "chosen_response", "response_chosen", "chosen_answer", "preferred_output")
_INPUT_FIELDS = ("input", "context")  # the second names are those of Dolly
_OUTPUT_FIELDS = ("output", "response")
# Label Studio's short JSON export and its CSV export put these beside the user's own columns.
_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")


def alpaca_fields(names: Mapping[str, object]) -> tuple[list[str], str] | None:
    """Return the fields that make up the prompt and the field of the answer, or None for another layout."""
    by_lower_case = {str(name).strip().lower(): name for name in names}
    inputs = [by_lower_case[name] for name in _INPUT_FIELDS if name in by_lower_case]
    outputs = [by_lower_case[name] for name in _OUTPUT_FIELDS if name in by_lower_case]
    if "instruction" not in by_lower_case or not outputs:
        return None
    return [by_lower_case["instruction"], *inputs[:1]], outputs[0]


def join_prompt(parts: Iterable[str]) -> str:
    """Return the instruction and, on a new line, the input if there is one."""
    return "\n".join(filter(None, map(str.strip, parts)))


def without_label_studio(table: Table, wanted: str) -> Table:
    """Return a table of plain rows for an export of Label Studio, and any other table as it is.

    `wanted` is the type of the results that are read: "choices" for classes, or "labels" for spans.
    """
    if any(_is_task(row) and "annotations" in row.cells for row in table.sample):
        flattened = table.source.map_rows(partial(_flatten_task, wanted, table.source.counts), table.rows)
        return as_table(table.source, None, filter(None, flattened))
    if {"annotation_id", "annotator"} <= {column.name for column in table.columns}:
        return as_table(table.source, table.header, map(_without_bookkeeping, table.rows))
    return table


def lift_data(row: Row) -> Row:
    """Make columns from the data of a Label Studio task. Any other row is returned as it is."""
    return replace(row, cells=object_row(row.where, row.cells["data"]).cells) if _is_task(row) else row


def _is_task(row: Row) -> bool:
    return isinstance(row.cells.get("data"), Mapping)


def _flatten_task(wanted: str, counts: DataCounts, row: Row) -> Row | None:
    try:
        annotations = [one for one in row.cells.get("annotations") or () if not one.get("was_cancelled")]
        if not annotations:
            counts.skipped["tasks without an annotation"] += 1
            return None
        chosen = max(annotations, key=lambda annotation: bool(annotation.get("ground_truth")))
        values = [result["value"] for result in chosen["result"] if wanted in result.get("value", ())]
        label: Any = as_labels([name for value in values for name in value[wanted]]) if wanted == "choices" else values
    except (AttributeError, KeyError, TypeError) as error:
        raise TercetError(
            f"{row.where}: this is no task of Label Studio, with `annotations` and a `result`."
        ) from error
    unused = len(annotations) - 1
    counts.skipped["further annotations of a task, of which the ground truth or the first is used"] += unused
    return Row(row.where, lift_data(row).cells | {"label": label})


def _without_bookkeeping(row: Row) -> Row:
    cells = {name: cell for name, cell in row.cells.items() if name not in _BOOKKEEPING}
    for name, cell in cells.items():
        if isinstance(parsed := parse_container(cell), Mapping) and "choices" in parsed:
            cells[name] = parsed["choices"]
    return Row(row.where, cells)
