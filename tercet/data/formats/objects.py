"""The values of JSON, JSON Lines, Parquet files and datasets, each with its place."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ...errors import TercetError
from ...utils.iteration import peek
from ..sources.lines import LONGEST_LINE, read_lines
from ..sources.resumable_stream import ResumableRows
from ..sources.source import DATASET, Source

OBJECT_EXTENSIONS = (".jsonl", ".ndjson", ".json", ".parquet", DATASET)
DEEPEST = 100  # levels of nesting; SQuAD has eight
_LARGEST_DOCUMENT = 3 * LONGEST_LINE  # characters

Placed = tuple[str, Any]


def read_objects(source: Source) -> Iterator[Placed]:
    if source.objects is None and source.extension != ".parquet":
        return _json(source)
    if isinstance(source.objects, ResumableRows):
        numbered = source.objects.numbered()
    else:
        numbered = enumerate(_parquet(source) if source.objects is None else source.objects(), start=1)
    return ((f"{source}, row {number}", _as_object(row)) for number, row in numbered)


def _as_object(row: Any) -> Any:
    """A generator may give bare texts, or tuples."""
    if isinstance(row, str):
        return {"text": row}
    return {str(number): cell for number, cell in enumerate(row, start=1)} if isinstance(row, list | tuple) else row


def _json(source: Source) -> Iterator[Placed]:
    """It is JSON Lines if one of the first two lines is a whole object, and otherwise one document."""
    top, lines = peek(((number, line) for number, line in read_lines(source) if line.strip()), 2)
    if not top:
        return
    whole = [line.lstrip().startswith("{") and line.rstrip().endswith("}") for _, line in top]
    if whole[0] or (whole[-1] and source.extension != ".json" and not top[0][1].lstrip().startswith("[")):
        yield from source.each(lambda line: (f"{source}, line {line[0]}", parse_json(line[1], source, line[0])), lines)
        return
    parts, size, previous = [], 0, 1
    for number, line in lines:
        parts.append("\n" * (number - previous) + line)
        size, previous = size + len(parts[-1]), number
        if size > _LARGEST_DOCUMENT:
            raise TercetError(f"{source} is one JSON document of more than the limit, 300 MB. Save it as JSON Lines.")
    document = parse_json("".join(parts), source, 1)
    for item, value in enumerate(document if isinstance(document, list) else [document], start=1):
        yield f"{source}, item {item}", value


def parse_json(text: str, source: Source, first_line: int) -> Any:
    """A number with a fraction keeps its spelling, since it may be someone's text: 1.50 does not become 1.5."""
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > DEEPEST and _depth(value) > DEEPEST:
            raise RecursionError
        if "\\ud" in text or "\\uD" in text:  # half of a surrogate pair is valid JSON, but is not text
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        raise TercetError(f"{source}, line {first_line + error.lineno - 1}: invalid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise TercetError(f"{source}, line {first_line}: JSON nested deeper than the limit of {DEEPEST}.") from error
    except ValueError as error:
        raise TercetError(f"{source}, line {first_line}: unreadable JSON ({error}).") from error


_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth, level = depth + 1, [one for item in level for one in (item.values() if isinstance(item, dict) else item)]
    return depth


def _parquet(source: Source) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.name) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            if b"ClassLabel" in (file.schema_arrow.metadata or {}).get(b"huggingface", b""):
                from datasets import Features

                yield from with_label_names(rows, Features.from_arrow_schema(file.schema_arrow))
            else:
                yield from rows
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise TercetError(f"Cannot read {source} as Parquet: {str(error).splitlines()[0].rstrip('.')}.") from error


def with_label_names(rows: Iterable[dict[str, Any]], features: Any) -> Iterator[dict[str, Any]]:
    """`datasets` keeps labels and tags as numbers, and -1 for an example that has none."""
    kinds = {column: getattr(kind, "feature", kind) for column, kind in (features or {}).items()}
    names = {column: dict(enumerate(kind.names)) for column, kind in kinds.items() if hasattr(kind, "names")}
    for row in rows:
        for column in names.keys() & row.keys():
            value, name = row[column], names[column].get
            row[column] = list(map(name, value)) if isinstance(value, list) else name(value)
        yield row
