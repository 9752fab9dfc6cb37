"""The stream of batches that the loop trains on. Their order depends on the seed and the place in the data alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.batching import plan_batches, to_tensors
from ..data.ids import Table, token_lengths
from ..data.iteration import prefetched
from .corpus import Corpus, Place
from .tasks.task import Task


@dataclass
class Update:
    passes: list[dict[str, Tensor]]  # this process's share of the batch
    targets: dict[str, Tensor]  # for each term of the loss, how many this process scores
    tokens: int  # real ones, over all processes
    epochs: float  # done once this update is; of a stream, the whole ones
    place: Place  # likewise
    is_last: bool  # of a stream that has ended
    weight: float = 1.0  # 0 where the process has no share, and only keeps the others company


def stream_updates(
    task: Task, corpus: Corpus, accelerator: Accelerator, start: Place | None = None
) -> Iterator[Update]:
    """Beside a GPU the host has time to collate the next update. On a CPU that would only take a core."""
    batches = pairwise(chain(_batches(task, corpus, start or Place()), [None]))
    updates = (_update(task, accelerator, *batch, is_last=after is None) for batch, after in batches if batch)
    return prefetched(updates) if accelerator.device.type == "cuda" else updates


def _batches(task: Task, corpus: Corpus, start: Place) -> Iterator[tuple[Table, np.ndarray, int, float, Place]]:
    options = task.options
    assert options.batch_tokens
    for place, table in corpus.blocks(start):
        lengths = token_lengths(table)
        plan = plan_batches(lengths, options.batch_tokens, np.random.default_rng([options.seed, place.address]))
        for done in range(start.batches if place.address == start.address else 0, len(plan)):
            epochs = place.epoch + (0 if options.streaming else (done + 1) / len(plan))
            yield table, plan[done], int(lengths[plan[done]].sum()), epochs, replace(place, batches=done + 1)


def _update(
    task: Task,
    accelerator: Accelerator,
    table: Table,
    rows: np.ndarray,
    tokens: int,
    epochs: float,
    place: Place,
    is_last: bool,
) -> Update:
    """Processes and accumulation only split a batch, so neither changes what is learnt."""
    share = rows[accelerator.process_index :: accelerator.num_processes]
    parts = np.array_split(share if len(share) else rows[:1], task.options.gradient_accumulation_steps or 1)
    arrays = (task.collate(table, part, task.options.seed, place.address) for part in parts if len(part))
    passes = [to_tensors(batch, accelerator.device) for batch in arrays]
    counts = [task.count_targets(batch) for batch in passes]
    weight = int(len(share) > 0)
    targets = {name: weight * torch.stack([part[name] for part in counts]).sum() for name in counts[0]}
    return Update(passes, targets, tokens, epochs, place, is_last, weight)
