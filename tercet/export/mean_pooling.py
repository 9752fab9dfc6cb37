"""Rewrites a classifier on the mean token vector as one that reads `[CLS]` through a pooler, as stock BERT does.

One layer is added. Its queries and keys are zero, so its attention averages over the real tokens. Its values hold the
classifier, so `[CLS]` receives the logits in its first coordinates. The rest makes the way from there linear:

- The last norm before that layer is scaled down, so the residual is negligible beside the logits.
- Two coordinates get a large constant, one with each sign. The constant decides the deviation, so the layer's norms
  divide by a fixed number. They also subtract a mean, which a coordinate that stays empty takes out again.
- The pooler's weights are small, so its tanh is the identity. The new classifier scales the result up.
"""

import math

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.heads import SEQUENCE_CLASSIFICATION, head_of
from ..errors import TercetError
from .checks import sample_batch

# The scales, for logits of length 1. Every weight and activation stays within the range of fp16.
_RESIDUAL = 2.0**-14
_VALUES = 2.0**-2
_LOGITS = 2.0**6
_CONSTANT = 2.0**15
_POOLER = 2.0**-5
_EXTRA_COORDINATES = 3  # the empty one, and the two constants
_REQUIRED_FIELDS = {
    "classifier_pooling": "mean",
    "classifier_transform": False,
    "pre_classifier_act": None,
    "norm_placement": "post",
    "norm_type": "layernorm",
    "attention_pattern": "full",
}


def can_move_mean(model: PreTrainedModel) -> bool:
    """Return whether `model` is a linear classifier on the mean of the token vectors, with the layers of BERT."""
    config = model.config
    has_fields = all(getattr(config, name, None) == value for name, value in _REQUIRED_FIELDS.items())
    return head_of(type(model)) is SEQUENCE_CLASSIFICATION and has_fields and config.type_vocab_size > 0


@torch.no_grad()
def weights_with_pooler(model: PreTrainedModel) -> dict[str, Tensor]:
    """Return the weights of a model with one more layer and a pooler, which gives the logits of `model`."""
    weights = model.state_dict()
    labels, width = model.classifier.weight.shape
    if labels > width - _EXTRA_COORDINATES:
        raise TercetError(
            f"In transformers, a classifier on the mean vector of width {width} has room for "
            f"{width - _EXTRA_COORDINATES} labels, and this one has {labels}."
        )
    depth = model.config.num_hidden_layers
    last, added = f"model.layers.{depth - 1}.", f"model.layers.{depth}."
    layer = {name.removeprefix(last): torch.zeros_like(one) for name, one in weights.items() if name.startswith(last)}
    for name in weights.keys() & {f"{last}mlp_norm.weight", f"{last}mlp_norm.bias"}:
        weights[name] = weights[name] * _RESIDUAL

    usual_length = float(model(**sample_batch(model)).logits.norm(dim=-1).max() + 0.1 * model.classifier.weight.norm())
    size = max(usual_length, 1e-12)
    embed = torch.eye(width, labels)  # puts the logits into the first coordinates
    constants = torch.zeros(width)
    constants[-2:] = torch.tensor([_CONSTANT, -_CONSTANT])
    layer |= {
        "self_attn.v_proj.weight": embed @ model.classifier.weight * (_VALUES / _RESIDUAL / size),
        "self_attn.v_proj.bias": embed @ model.classifier.bias * (_VALUES / size),
        "self_attn.o_proj.weight": embed @ embed.T * (_LOGITS / _VALUES),
        "self_attn.o_proj.bias": constants,
        "self_attn_norm.weight": torch.ones(width),
        "mlp_norm.weight": torch.ones(width),
    }
    pooler = embed @ embed.T
    pooler[:labels, labels] = -1.0  # the empty coordinate
    deviation = _CONSTANT * math.sqrt(2 / width)
    head = {
        "model.pooler.weight": pooler * _POOLER,
        "classifier.weight": embed.T * (size * deviation / _LOGITS / _POOLER),
        "classifier.bias": torch.zeros(labels),
    }
    return weights | {added + name: tensor for name, tensor in layer.items()} | head
