"""Compares the outputs of two graphs of one BERT, by what the BERT's head predicts."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration import heads
from .rounding import MAX_MOVEMENT, Movement, total_variation

Outputs = Iterable[tuple[list[Tensor], list[Tensor]]]  # the fp32 and the int8 outputs for each text

_MIN_DISTANCE = 0.02  # between two texts' vectors. Those of an untrained model are nearly equal.
_PREDICTIONS = {heads.MASKED_LM: "tokens", heads.PRETRAINING: "tokens", heads.QUESTION_ANSWERING: "starts and ends"}


def movement_of(model: PreTrainedModel, outputs: Outputs) -> Movement:
    head = heads.head_of(type(model))
    problem = heads.problem_type_of(model.config) if head is heads.SEQUENCE_CLASSIFICATION else None
    if head is heads.BASE:
        return _of_vectors(outputs)
    if problem == heads.REGRESSION:
        return _of_values(outputs, model.classifier.weight.detach())
    return _of_probabilities(outputs, head, problem == heads.MULTI_LABEL)


def _of_vectors(outputs: Outputs) -> Movement:
    """Measure a vector's cosine distance from its earlier self, as a share of the distance between two texts."""
    means = [(old[0].mean(0), new[0].mean(0)) for old, new in outputs]
    before, after = (F.normalize(torch.stack(side).double()) for side in zip(*means, strict=True))
    cosines = (before * after).sum(-1)
    texts = len(before)
    between_texts = float(1 - before.mean(0).square().sum()) * texts / (texts - 1) if texts > 1 else 1  # over all pairs
    details = f"the lowest cosine between a text's two mean vectors is {cosines.min():.4f}"
    return Movement.of((1 - cosines) / max(between_texts, _MIN_DISTANCE), MAX_MOVEMENT, details)


def _of_values(outputs: Outputs, head_weights: Tensor) -> Movement:
    """Measure a value's change as a share of the root mean square of the values."""
    before, after = (torch.stack(side) for side in zip(*((old[0], new[0]) for old, new in outputs), strict=True))
    changes = (before - after).abs()
    sizes = before.square().mean(0).sqrt()
    # A sample's values can all be near 0. The length of the head's weights says how large they could be.
    sizes = sizes.maximum(head_weights.norm(dim=-1).clamp(1e-6, 0.5))
    details = f"the largest change in a predicted value is {changes.max():.3g}"
    return Movement.of((changes / sizes).amax(-1), MAX_MOVEMENT, details)


def _of_probabilities(outputs: Outputs, head: heads.Head, is_multi_label: bool) -> Movement:
    def probabilities(logits: list[Tensor]) -> Tensor:
        if is_multi_label:  # each label is a choice between no and yes
            return torch.stack([1 - logits[0].sigmoid(), logits[0].sigmoid()], dim=-1)
        return torch.atleast_2d(torch.stack(logits) if head is heads.QUESTION_ANSWERING else logits[0]).softmax(-1)

    choices, moved = [], []
    largest = 0.0
    for old, new in outputs:
        before, after = probabilities(old), probabilities(new)
        choices.append(torch.stack([before.argmax(-1), after.argmax(-1)]))
        variations = total_variation(before, after)
        moved.append(variations.amax(0, keepdim=True) if is_multi_label else variations)
        largest = max(largest, float((before - after).abs().max()))
    old_choices, new_choices = torch.cat(choices, dim=1)
    changes = torch.cat(moved)
    if head is heads.TOKEN_CLASSIFICATION:  # the many tokens outside the entities would hide the loss of all entities
        usual = old_choices.mode().values
        changes = changes[(old_choices != usual) | (new_choices != usual)]
    same = int((old_choices == new_choices).sum())
    details = (
        f"{same:,} of {len(old_choices):,} predicted {_PREDICTIONS.get(head, 'labels')} are the same "
        f"({same / len(old_choices):.1%}), and the largest change in a probability is {largest:.3f}"
    )
    return Movement.of(changes, MAX_MOVEMENT, details)
