"""A table of ids as an Arrow file with one record batch, so that each column maps to one flat array."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..batching.ragged import Ragged, Table


def write_table(parts: Iterable[Table], path: Path) -> None:
    """The parts are appended to a scratch file for each array, so the whole is never in memory."""
    with ExitStack() as opened:
        files, models = {}, {}
        for part in parts:
            for name, column in part.items():
                arrays = (
                    {name: column.flat(), f"{name}.lengths": column.lengths}
                    if isinstance(column, Ragged)
                    else {name: column}
                )
                for key, array in arrays.items():
                    if key not in files:
                        files[key], models[key] = opened.enter_context(open(path.with_name(key), "wb")), array[:0]
                    files[key].write(array.astype(models[key].dtype, copy=False).tobytes())

    def mapped(key: str) -> np.ndarray:
        scratch = path.with_name(key)
        return np.memmap(scratch, models[key].dtype, "r") if scratch.stat().st_size else models[key].flatten()

    columns = {}
    for name in (key for key in models if not key.endswith(".lengths")):
        columns[name] = pa.array(mapped(name))
        if f"{name}.lengths" in models:
            columns[name] = pa.LargeListArray.from_arrays(
                np.append(0, mapped(f"{name}.lengths").cumsum()), columns[name]
            )
        elif models[name].ndim == 2:
            columns[name] = pa.FixedSizeListArray.from_arrays(columns[name], models[name].shape[1])
    batch = pa.record_batch(columns)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    del batch, columns
    for key in files:
        path.with_name(key).unlink()


def map_table(path: Path) -> Table:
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
