"""The stream of batches that the loop trains on. Their order depends on the seed and the epoch alone."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.batching import plan_batches, to_tensors
from ..data.ids import token_lengths
from .tasks.task import Corpus, Task


@dataclass
class Update:
    passes: list[dict[str, Tensor]]  # this process's share of the batch
    targets: dict[str, Tensor]  # for each term of the loss, how many this process scores
    tokens: int  # real ones, over all processes
    epochs: float  # done once this update is
    weight: float = 1.0  # 0 where the process has no share, and only keeps the others company


def stream_updates(task: Task, corpus: Corpus, accelerator: Accelerator) -> Iterator[Update]:
    """Beside an accelerator the host has time to collate the next update. On a CPU that would only take a core."""
    updates = _updates(task, corpus, accelerator)
    return prefetched(updates) if accelerator.device.type == "cuda" else updates


def prefetched(updates: Iterator[Update]) -> Iterator[Update]:
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, updates, None)
        while (update := coming.result()) is not None:
            coming = worker.submit(next, updates, None)
            yield update


def _updates(task: Task, corpus: Corpus, accelerator: Accelerator) -> Iterator[Update]:
    """Processes and accumulation only split a batch, so neither changes what is learnt."""
    options = task.options
    assert options.batch_tokens and options.gradient_accumulation_steps
    for epoch in count():
        table = corpus(epoch)
        lengths = token_lengths(table)
        plan = plan_batches(lengths, options.batch_tokens, np.random.default_rng([options.seed, epoch]))
        for done, rows in enumerate(plan, start=1):
            share = rows[accelerator.process_index :: accelerator.num_processes]
            parts = np.array_split(share if len(share) else rows[:1], options.gradient_accumulation_steps)
            arrays = (task.collate(table, part, options.seed, epoch) for part in parts if len(part))
            passes = [to_tensors(batch, accelerator.device) for batch in arrays]
            counts = [task.count_targets(batch) for batch in passes]
            weight = int(len(share) > 0)
            targets = {name: weight * torch.stack([part[name] for part in counts]).sum() for name in counts[0]}
            yield Update(passes, targets, int(lengths[rows].sum()), epoch + done / len(plan), weight)
