"""Stores a table of ids as an Arrow file. The file has one record batch, so each column maps to one flat array."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..batching.ragged import Ragged, Table


def write_table(chunks: Iterable[Table], path: Path) -> None:
    """Write the chunks as one table. Each array first grows in a scratch file, so the table is never in memory."""
    with ExitStack() as opened:
        files = {}
        empty_arrays = {}  # they remember each array's dtype and row shape
        for chunk in chunks:
            for name, column in chunk.items():
                arrays = (
                    {name: column.flat(), f"{name}.lengths": column.lengths}
                    if isinstance(column, Ragged)
                    else {name: column}
                )
                for key, array in arrays.items():
                    if key not in files:
                        files[key] = opened.enter_context(open(path.with_name(key), "wb"))
                        empty_arrays[key] = array[:0]
                    files[key].write(array.astype(empty_arrays[key].dtype, copy=False).tobytes())

    def map_scratch(key: str) -> np.ndarray:
        scratch = path.with_name(key)
        empty = empty_arrays[key]
        return np.memmap(scratch, empty.dtype, "r") if scratch.stat().st_size else empty.flatten()

    columns = {}
    for name in (key for key in empty_arrays if not key.endswith(".lengths")):
        columns[name] = pa.array(map_scratch(name))
        if f"{name}.lengths" in empty_arrays:
            offsets = np.append(0, map_scratch(f"{name}.lengths").cumsum())
            columns[name] = pa.LargeListArray.from_arrays(offsets, columns[name])
        elif empty_arrays[name].ndim == 2:
            columns[name] = pa.FixedSizeListArray.from_arrays(columns[name], empty_arrays[name].shape[1])
    batch = pa.record_batch(columns)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    del batch, columns
    for key in files:
        path.with_name(key).unlink()


def map_table(path: Path) -> Table:
    """Open a file from `write_table` through a memory map."""
    batch = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
    table: Table = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if isinstance(column, pa.LargeListArray):
            offsets = column.offsets.to_numpy()
            table[name] = Ragged(column.values.to_numpy(), offsets[:-1], offsets[1:])
        elif isinstance(column, pa.FixedSizeListArray):
            table[name] = column.values.to_numpy().reshape(len(column), -1)
        else:
            table[name] = column.to_numpy()
    return table
