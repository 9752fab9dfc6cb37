"""Groups examples into batches of a given number of tokens, with little padding."""

import numpy as np
import torch
from torch import Tensor

from ...modeling.losses.loss_terms import IGNORE_INDEX
from .ragged import Ragged, Table


def plan_batches(
    lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Group the examples of `lengths` (examples, sides) so that rows × the longest side is at most `batch_tokens`.

    A longer example gets a batch of its own. A generator shuffles the batches, and examples of equal length.
    """
    longest = np.maximum(lengths[:, 0], lengths[:, -1])
    order = np.arange(len(longest)) if generator is None else generator.permutation(len(longest))
    key_type = np.int16 if longest.max(initial=0) < 2**15 else np.int32  # numpy sorts 16-bit keys in linear time
    # Sort by the longer side, and within that by the shorter side.
    for key in (lengths[:, 0] - lengths[:, -1], longest):
        order = order[key.astype(key_type)[order].argsort(kind="stable")]
    widths = longest[order]
    batches = []
    start = 0
    while start < len(order):
        candidates = widths[start : start + batch_tokens // max(1, widths[start])]
        rows = max(1, int(np.count_nonzero(candidates * np.arange(1, len(candidates) + 1) <= batch_tokens)))
        batches.append(order[start : start + rows])
        start += rows
    return batches if generator is None else [batches[index] for index in generator.permutation(len(batches))]


def gather(table: Table, rows: np.ndarray, pad_id: int) -> dict[str, np.ndarray]:
    """Return the given rows, padded on the right. The batch has an attention mask only if it has padding."""
    batch = {}
    for name, column in table.items():
        if not isinstance(column, Ragged):
            batch[name] = column[rows]
            continue
        chosen = column.select(rows)
        if name == "input_ids":
            batch[name] = chosen.padded(pad_id)
        else:
            batch[name] = chosen.padded(IGNORE_INDEX if name.endswith("labels") else 0)
        if name == "input_ids" and np.ptp(chosen.lengths):
            batch["attention_mask"] = np.arange(chosen.lengths.max()) < chosen.lengths[:, None]
    return batch


def to_tensors(batch: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    """Move a batch to the device. The copy to a GPU starts from pinned memory, so the CPU does not wait for it."""
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    if device.type == "cuda":
        return {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}
