"""Batches by tokens, with little padding."""

import numpy as np
import torch
from torch import Tensor

from ...modeling.losses.loss_terms import IGNORE_INDEX
from .ragged import Ragged, Table


def plan_batches(
    lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Group the examples of `lengths` (examples, sides) so that rows × the longest side is at most `batch_tokens`.

    An example that is longer than that makes a batch alone. With a generator, ties and batches are shuffled.
    """
    longest = np.maximum(lengths[:, 0], lengths[:, -1])
    order = np.arange(len(longest)) if generator is None else generator.permutation(len(longest))
    # Among pairs that are equally long, those with the same shorter side go together. Short keys sort in linear time.
    narrow = np.int16 if longest.max(initial=0) < 2**15 else np.int32
    for key in (lengths[:, 0] - lengths[:, -1], longest):
        order = order[key.astype(narrow)[order].argsort(kind="stable")]
    widths = longest[order]
    batches, start = [], 0
    while start < len(order):
        candidates = widths[start : start + batch_tokens // max(1, widths[start])]
        rows = max(1, int(np.count_nonzero(candidates * np.arange(1, len(candidates) + 1) <= batch_tokens)))
        batches.append(order[start : start + rows])
        start += rows
    return batches if generator is None else [batches[index] for index in generator.permutation(len(batches))]


def gather(table: Table, rows: np.ndarray, pad_id: int) -> dict[str, np.ndarray]:
    """The given rows, padded on the right. There is an attention mask only where there is padding."""
    batch = {}
    for name, column in table.items():
        if not isinstance(column, Ragged):
            batch[name] = column[rows]
            continue
        chosen = column.select(rows)
        batch[name] = chosen.padded(pad_id if name == "input_ids" else IGNORE_INDEX if name.endswith("labels") else 0)
        if name == "input_ids" and np.ptp(chosen.lengths):
            batch["attention_mask"] = np.arange(chosen.lengths.max()) < chosen.lengths[:, None]
    return batch


def to_tensors(batch: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    """From pinned memory, a copy to a GPU is queued behind its work, and the host goes on without waiting."""
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    if device.type == "cuda":
        return {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}
