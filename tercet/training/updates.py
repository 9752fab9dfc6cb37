"""The stream of batches that the loop trains on. Their order depends on the seed and the place in the data alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor

from ..data.batching.ragged import Table, token_lengths
from ..data.batching.sampler import plan_batches, to_tensors
from ..utils.iteration import prefetched
from .corpus.blocks import Corpus, Place
from .tasks.task import Task


@dataclass
class Division:
    """How an update is divided, and which share is this process's."""

    replica: int
    replicas: int
    device: torch.device
    passes: int | None = None  # where their number is fixed; else at most the accumulation


@dataclass
class Update:
    passes: list[dict[str, Tensor]]  # this replica's share of the batch
    weights: list[int]  # 0 for a pass that has no share, and only keeps the other processes company
    targets: dict[str, Tensor]  # for each term of the loss, how many this replica scores
    tokens: int  # real ones, over all processes
    epochs: float  # done once this update is; of a stream, the whole ones
    place: Place  # likewise
    is_last: bool  # of a stream that has ended


def stream_updates(task: Task, corpus: Corpus, division: Division, start: Place | None = None) -> Iterator[Update]:
    """Beside a GPU the host has time to collate the next update. On a CPU that would only take a core."""
    batches = pairwise(chain(_batches(task, corpus, start or Place()), [None]))
    updates = (_update(task, division, *batch, is_last=after is None) for batch, after in batches if batch)
    return prefetched(updates) if division.device.type == "cuda" else updates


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
    division: Division,
    table: Table,
    rows: np.ndarray,
    tokens: int,
    epochs: float,
    place: Place,
    is_last: bool,
) -> Update:
    """Processes and accumulation only split a batch, so neither changes what is learnt."""
    options, longest_share = task.options, -(-len(rows) // division.replicas)
    count = division.passes or min(options.gradient_accumulation_steps or 1, longest_share)  # the same in all
    parts = np.array_split(rows[division.replica :: division.replicas], count)
    arrays = (task.collate(table, part if len(part) else rows[:1], options.seed, place.address) for part in parts)
    passes, weights = [to_tensors(batch, division.device) for batch in arrays], [int(len(part) > 0) for part in parts]
    counts = list(zip(weights, map(task.count_targets, passes), strict=True))
    targets = {name: torch.stack([weight * part[name] for weight, part in counts]).sum() for name in counts[0][1]}
    return Update(passes, weights, targets, tokens, epochs, place, is_last)
