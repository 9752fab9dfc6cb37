"""What training and scoring need to know about the batches of any task."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from transformers import PreTrainedModel

from ..data.batching.ragged import TokenTable, plan_batches, to_tensors, token_lengths
from ..modeling.losses.loss_terms import count_targets as count_labels
from ..utils.logging import progress_bar

if TYPE_CHECKING:
    from .base import Processor

VALIDATION_BATCH_TOKENS = 2048
_LABEL_ARGUMENTS = ("labels", "shift_labels", "next_sentence_label", "start_positions", "end_positions")


def validation_batches(
    processor: "Processor[Any]", model: PreTrainedModel, table: TokenTable
) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
    """Yield the rows and the tensors of each validation batch. They are the same for every seed."""
    plan = plan_batches(token_lengths(table), VALIDATION_BATCH_TOKENS)
    for rows in progress_bar(plan, desc="Scoring", leave=False, delay=5, terminal_only=True):
        yield rows, to_tensors(processor.collate(table, rows, seed=0, epoch=0), model.device)


def count_targets(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Count the targets of each loss term in a batch. The loop needs these counts before the forward pass."""
    if "future_values" in batch:  # a missing value is no target
        return {"future_values": (~batch["future_values"].isnan()).sum()}
    return {name.removeprefix("shift_"): count_labels(batch[name]) for name in _LABEL_ARGUMENTS if name in batch}
