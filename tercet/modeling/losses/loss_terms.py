"""Losses, as named (sum, count) terms, so that a batch gives the same gradient however it is split."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.utils import ModelOutput

from .linear_cross_entropy import linear_cross_entropy

IGNORE_INDEX = -100


class Term(NamedTuple):
    total: Tensor
    targets: Tensor  # how many were scored

    def mean(self, targets: Tensor | int | None = None) -> Tensor:
        """Over its own targets, or over those of a whole update. With none it is 0, not NaN."""
        return self.total / torch.as_tensor(self.targets if targets is None else targets).clamp(min=1)


@dataclass
class LossOutput(ModelOutput):
    """What `forward(..., loss_only=True)` returns. `loss` is the sum of the terms' means."""

    loss: Tensor | None = None
    terms: dict[str, Term] | None = None


def count_targets(labels: Tensor) -> Tensor:
    if labels.is_floating_point():  # -100 is an ordinary value to regress on
        return torch.tensor(labels.numel(), device=labels.device)
    return (labels != IGNORE_INDEX).sum()


def cross_entropy(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> Term:
    """Of logits (..., classes) against labels (...)."""
    logits = logits.flatten(0, -2).to(torch.promote_types(logits.dtype, torch.float32))
    total = F.cross_entropy(logits, labels.flatten(), reduction="sum", label_smoothing=label_smoothing)
    return Term(total, count_targets(labels))


def projected_cross_entropy(hidden: Tensor, head: nn.Module, labels: Tensor, label_smoothing: float = 0.0) -> Term:
    """`cross_entropy(head(hidden), labels)`, projecting only the scored positions and never all of them at once."""
    scored = labels != IGNORE_INDEX
    hidden, labels = hidden[scored], labels[scored]
    wrapped = type(head) is not nn.Linear or head._forward_hooks or head._forward_pre_hooks or "forward" in vars(head)
    if wrapped:  # LoRA, quantization and offloading all act through the call
        return cross_entropy(head(hidden), labels, label_smoothing)
    assert isinstance(head, nn.Linear)
    return Term(linear_cross_entropy(hidden, head.weight, head.bias, labels, label_smoothing), scored.sum())


def classification_loss(logits: Tensor, labels: Tensor, config: PreTrainedConfig, label_smoothing: float = 0.0) -> Term:
    """By `config.problem_type`; where that is unset, it is inferred as the stock models do."""
    inferred = "multi_label_classification" if labels.is_floating_point() else "single_label_classification"
    problem = config.problem_type or ("regression" if config.num_labels == 1 else inferred)
    if problem == "single_label_classification":
        return cross_entropy(logits, labels, label_smoothing)
    labels = labels.float().view_as(logits)
    function = F.mse_loss if problem == "regression" else F.binary_cross_entropy_with_logits
    return Term(function(logits.float(), labels, reduction="sum"), count_targets(labels))
