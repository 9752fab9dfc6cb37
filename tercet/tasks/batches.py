"""What training and scoring need to know about the batches of any task."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..data.batching.ragged import TokenTable, plan_batches, token_lengths
from ..modeling.losses.loss_terms import count_targets as count_labels
from ..utils.hardware import to_tensors
from ..utils.logging import progress_bar

if TYPE_CHECKING:
    from .base import Processor

VALIDATION_BATCH_TOKENS = 2048
_LABEL_ARGUMENTS = ("labels", "shift_labels", "next_sentence_label", "start_positions", "end_positions")

Features = dict[str, Tensor]  # each tensor has one row for each example


def validation_batches(
    processor: "Processor[Any]", model: PreTrainedModel, table: TokenTable
) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
    """Yield the rows and the tensors of each validation batch. They are the same for every seed."""
    plan = plan_batches(token_lengths(table), VALIDATION_BATCH_TOKENS, tight=model.device.type == "cpu")
    if size := processor.eval_batch_examples:
        plan = [rows[start : start + size] for rows in plan for start in range(0, len(rows), size)]
    for rows in progress_bar(plan, desc="Scoring", leave=False, delay=5, terminal_only=True):
        yield rows, to_tensors(processor.collate(table, rows, seed=0, epoch=0), model.device)


def count_targets(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Count the targets of each loss term in a batch. The loop needs these counts before the forward pass."""
    if "future_values" in batch:  # a missing value is no target
        return {"future_values": (~batch["future_values"].isnan()).sum()}
    return {name.removeprefix("shift_"): count_labels(batch[name]) for name in _LABEL_ARGUMENTS if name in batch}


class BatchLoss(Protocol):
    """A loss that compares the examples of a batch. It has two parts, so that the loop can still split the batch."""

    def plan_batches(self, lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return the rows of each training batch. Which examples meet in a batch changes what such a loss teaches."""

    def features(self, model: nn.Module, micro_batch: dict[str, Tensor]) -> Features:
        """Run the model, and return all that `loss` needs of each example. The model's output is under `vectors`."""

    def loss(self, features: Features) -> Tensor:
        """Compute the loss from the features of the whole batch. The order of the examples must not matter."""
