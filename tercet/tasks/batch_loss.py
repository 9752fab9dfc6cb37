"""Describes a loss that compares the examples of a batch with each other, such as a contrastive loss."""

from typing import Protocol

import numpy as np
from torch import Tensor, nn

Features = dict[str, Tensor]  # each tensor has one row for each example


class BatchLoss(Protocol):
    """A loss in two parts, since it is no sum over examples. The parts let the training loop split a batch anyway."""

    def plan_batches(self, lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return the rows of each training batch. Which examples meet in a batch changes what such a loss teaches."""

    def features(self, model: nn.Module, micro_batch: dict[str, Tensor]) -> Features:
        """Run the model, and return all that `loss` needs of each example. The model's output is under `vectors`."""

    def loss(self, features: Features) -> Tensor:
        """Compute the loss from the features of the whole batch. The order of the examples must not matter."""
