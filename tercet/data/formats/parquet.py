"""Reads the rows of a Parquet file."""

from collections.abc import Iterator
from typing import Any

from ...errors import TercetError
from ..sources.datasets import with_label_names
from ..sources.source import Source
from .base import Format, Layout, LocatedObject


def _read_parquet(source: Source) -> Iterator[LocatedObject]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.name) as file:
            rows: Iterator[dict[str, Any]] = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            if b"ClassLabel" in (file.schema_arrow.metadata or {}).get(b"huggingface", b""):
                from datasets import Features

                rows = with_label_names(rows, Features.from_arrow_schema(file.schema_arrow))
            for number, row in enumerate(rows, start=1):
                yield f"{source}, row {number}", row
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise TercetError(f"Cannot read {source} as Parquet: {str(error).splitlines()[0].rstrip('.')}.") from error


PARQUET = Format("Parquet", (".parquet",), Layout.OBJECTS, _read_parquet)
