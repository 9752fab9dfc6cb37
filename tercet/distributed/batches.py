"""The batch of one step, and how it is divided among replicas and micro-batches."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.corpus.position import DataPosition
from ..tasks.batch_loss import BatchLoss


@dataclass(frozen=True)
class BatchShard:
    """Which share of each batch this process takes. A replica is one copy of the model, whole or in stages."""

    replica: int
    replicas: int
    device: torch.device
    micro_batches: int | None = None  # if the strategy needs an exact number of them


@dataclass(frozen=True)
class GlobalBatch:
    micro_batches: list[dict[str, Tensor]]  # this replica's share of the batch
    weights: list[int]  # 1 for each micro-batch, or 0 for a filler that only keeps this process in step with the others
    targets: dict[str, Tensor]  # for each loss term, the number of targets in this replica's share
    tokens: int  # without padding, over all processes
    epochs: float  # that are done after this batch. For a stream, only whole epochs count.
    position: DataPosition  # after this batch
    is_last: bool  # whether a stream ends with this batch
    loss: BatchLoss | None = None  # if the model's own loss terms are not used
