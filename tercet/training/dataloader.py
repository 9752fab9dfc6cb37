"""Makes the batches that the loop trains on. Their order depends only on the seed and the position in the data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from ..configuration.stock_names import IGNORE_INDEX
from ..data.batching.ragged import Ragged, TokenTable, plan_batches, token_lengths
from ..data.corpus.corpus import Corpus, DataPosition, StreamedCorpus
from ..distributed.ddp import BatchShard, GlobalBatch
from ..tasks.base import Processor
from ..tasks.batches import count_targets
from ..utils.hardware import to_tensors
from ..utils.iteration import prefetched
from .setup.hyperparameters import Hyperparameters


def sample_vocabulary(
    table: TokenTable, rows: np.ndarray, vocab_size: int, share: float, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    """Choose each token that can be a label in these rows, and each other token with the probability `share`.

    Returns the model's arguments. One sample serves the whole batch, so that splitting it changes no gradient.
    """
    targets = table.get("shift_labels", table.get("labels", table["input_ids"]))  # BERT's labels are inputs
    assert isinstance(targets, Ragged)
    labels = targets.select(rows).flat()
    probabilities = np.full(vocab_size, share, np.float32)
    probabilities[labels[labels >= 0]] = 1
    ids = np.flatnonzero(generator.random(vocab_size) < probabilities)
    return {"sampled_ids": ids, "sampled_offsets": -np.log(probabilities[ids])}


class _PlannedBatch(NamedTuple):
    table: TokenTable
    rows: np.ndarray
    tokens: int
    epochs: float
    position: DataPosition


def iterate_batches(
    corpus: Corpus, processor: Processor[Any], hyper: Hyperparameters, shard: BatchShard, start: DataPosition
) -> Iterator[GlobalBatch]:
    """Yield this process's share of each batch, from `start` on."""
    with_next = pairwise(chain(_plan_batches(corpus, processor, hyper, start), [None]))
    batches = (_collate(processor, hyper, shard, plan, is_last=after is None) for plan, after in with_next if plan)
    # Beside a GPU, the host has time to collate the next batch. On a CPU, that would take a core from training.
    return prefetched(batches) if shard.device.type == "cuda" else batches


def _plan_batches(
    corpus: Corpus, processor: Processor[Any], hyper: Hyperparameters, start: DataPosition
) -> Iterator[_PlannedBatch]:
    plan_epoch = processor.batch_loss.plan_batches if processor.batch_loss else plan_batches
    for position, table in corpus.tables(start):
        lengths = token_lengths(table)
        if not processor.config.is_encoder_decoder:  # only a decoder's labels are tokens that the model also reads
            lengths = lengths[:, :1]
        generator = np.random.default_rng([hyper.seed, position.random_key])
        if size := hyper.batch_examples:
            plan = (
                np.split(generator.permutation(len(lengths)), range(size, len(lengths), size)) if len(lengths) else []
            )
        else:
            plan = plan_epoch(token_lengths(table), hyper.batch_tokens, generator)
        already_taken = start.batches if position.random_key == start.random_key else 0
        for taken, rows in enumerate(plan[already_taken:], start=already_taken + 1):
            epochs = position.epoch if isinstance(corpus, StreamedCorpus) else position.epoch + taken / len(plan)
            yield _PlannedBatch(table, rows, int(lengths[rows].sum()), epochs, replace(position, batches=taken))


def _collate(
    processor: Processor[Any], hyper: Hyperparameters, shard: BatchShard, plan: _PlannedBatch, is_last: bool
) -> GlobalBatch:
    """Collate this replica's rows, in micro-batches. Both only split the batch, so neither changes what is learnt."""
    largest_share = math.ceil(len(plan.rows) / shard.replicas)
    count = shard.micro_batches or min(hyper.gradient_accumulation_steps, largest_share)  # the same in every process
    sample = {}
    if hyper.sampled_softmax < 1:
        generator = np.random.default_rng([hyper.seed, plan.position.random_key, plan.position.batches])
        sample = sample_vocabulary(plan.table, plan.rows, processor.config.vocab_size, hyper.sampled_softmax, generator)
    micro_batches, weights = [], []
    for rows in np.array_split(plan.rows[shard.replica :: shard.replicas], count):
        arrays = processor.collate(
            plan.table, rows if len(rows) else plan.rows[:1], hyper.seed, plan.position.random_key
        )
        labels = arrays.get("shift_labels", arrays.get("labels"))
        if labels is not None and labels.ndim == 2 and labels.dtype.kind == "i":  # a label for each token
            arrays["label_positions"] = np.flatnonzero(labels != IGNORE_INDEX)
        micro_batches.append(to_tensors(arrays | sample, shard.device))
        weights.append(1 if len(rows) else 0)
    counts = list(map(count_targets, micro_batches))
    targets = {
        name: torch.stack([weight * own[name] for weight, own in zip(weights, counts, strict=True)]).sum()
        for name in counts[0]
    }
    return GlobalBatch(
        micro_batches, weights, targets, plan.tokens, plan.epochs, plan.position, is_last, processor.batch_loss
    )
