"""Computes losses as named (sum, count) terms, so that a batch gives the same gradient however it is split."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.utils import ModelOutput

from ...configuration.stock_names import IGNORE_INDEX
from .linear_cross_entropy import linear_cross_entropy, score_chunk


class VocabularySample(NamedTuple):
    """Holds the tokens that a step of sampled softmax scores (Jean et al. 2015). Every label must be among them."""

    ids: Tensor  # (count,), in rising order
    offsets: Tensor  # (count,), added to the logits: -log of the probability with which each token was chosen

    def places_of(self, labels: Tensor) -> Tensor:
        return torch.searchsorted(self.ids, labels)

    def rows_of(self, head: nn.Linear) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of an output layer that scores only these tokens."""
        bias = self.offsets if head.bias is None else self.offsets + head.bias.index_select(0, self.ids)
        return head.weight.index_select(0, self.ids), bias


def pop_sample(arguments: dict[str, Any]) -> VocabularySample | None:
    """Take the sample out of a model's keyword arguments, if the trainer has passed one."""
    if "sampled_ids" not in arguments:
        return None
    return VocabularySample(arguments.pop("sampled_ids"), arguments.pop("sampled_offsets"))


class LossTerm(NamedTuple):
    """Holds a summed loss, and the number of targets in the sum."""

    total: Tensor
    targets: Tensor

    def mean(self, targets: Tensor | int | None = None) -> Tensor:
        """Divide the sum by `targets`, by default the term's own count. With no targets the mean is 0, not NaN."""
        return self.total / torch.as_tensor(self.targets if targets is None else targets).clamp(min=1)


@dataclass
class LossOutput(ModelOutput):
    """Holds the result of `forward(..., loss_only=True)`.

    Training minimizes `loss`, which is the sum of the terms' means and of anything that a model adds to them.
    """

    loss: Tensor | None = None
    terms: dict[str, LossTerm] | None = None


def count_targets(labels: Tensor) -> Tensor:
    if labels.is_floating_point():  # in regression, -100 is an ordinary label
        return torch.full((), labels.numel(), device=labels.device)
    return (labels != IGNORE_INDEX).sum()


def cross_entropy(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> LossTerm:
    """Compute the cross entropy of logits (..., classes) against labels (...)."""
    logits = logits.flatten(0, -2).to(torch.promote_types(logits.dtype, torch.float32))
    total = F.cross_entropy(logits, labels.flatten(), reduction="sum", label_smoothing=label_smoothing)
    return LossTerm(total, count_targets(labels))


def is_plain(module: nn.Module, *classes: type) -> bool:
    """Return whether a fused form may replace the module. LoRA, hooks and offloading need it to be called."""
    is_hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module) in classes and not is_hooked and "forward" not in vars(module)


def labelled_positions(labels: Tensor, known: Tensor | None = None) -> Tensor:
    """Return the indices of the labels that count, in the flattened labels.

    Finding them makes the host wait for a GPU. So the trainer passes them to `forward`, as `label_positions`.
    """
    return (labels.flatten() != IGNORE_INDEX).nonzero()[:, 0] if known is None else known


def projected_cross_entropy(
    hidden: Tensor,
    head: nn.Module,
    labels: Tensor,
    label_smoothing: float = 0.0,
    positions: Tensor | None = None,
    sample: VocabularySample | None = None,
) -> LossTerm:
    """Compute `cross_entropy(head(hidden), labels)`, but project only the labelled positions, a chunk at a time.

    With a `sample`, only those tokens are scored, and the loss is an estimate.
    """
    positions = labelled_positions(labels, positions)
    hidden, labels = hidden.flatten(0, -2), labels.flatten()
    if len(positions) < len(labels):
        hidden, labels = hidden.index_select(0, positions), labels.index_select(0, positions)
    if sample is None and (own_loss := getattr(head, "summed_cross_entropy", None)):  # a head with rows that learn
        return LossTerm(own_loss(hidden, labels, label_smoothing), count_targets(labels))
    if sample is not None:
        labels = sample.places_of(labels)
    if not is_plain(head, nn.Linear):
        logits = head(hidden)
        return cross_entropy(
            logits if sample is None else logits[:, sample.ids] + sample.offsets, labels, label_smoothing
        )
    assert isinstance(head, nn.Linear)
    score = vars(head).get("score_chunk", score_chunk)  # a trainer may lend the head a faster form
    weight, bias = (head.weight, head.bias) if sample is None else sample.rows_of(head)
    total = linear_cross_entropy(hidden, weight, bias, labels, label_smoothing, score)
    return LossTerm(total, count_targets(labels))


def classification_loss(
    logits: Tensor, labels: Tensor, config: PreTrainedConfig, label_smoothing: float = 0.0
) -> LossTerm:
    """Compute the loss for `config.problem_type`. If that field is unset, infer it as transformers does."""
    inferred = "multi_label_classification" if labels.is_floating_point() else "single_label_classification"
    problem = config.problem_type or ("regression" if config.num_labels == 1 else inferred)
    if problem == "single_label_classification":
        if not labels.is_floating_point():
            return cross_entropy(logits, labels, label_smoothing)
        # The labels are a teacher's probabilities, and each counts as a target.
        total = F.cross_entropy(logits.float(), labels, reduction="sum", label_smoothing=label_smoothing)
        return LossTerm(total * labels.shape[-1], count_targets(labels))
    labels = labels.float().view_as(logits)
    function = F.mse_loss if problem == "regression" else F.binary_cross_entropy_with_logits
    return LossTerm(function(logits.float(), labels, reduction="sum"), count_targets(labels))
