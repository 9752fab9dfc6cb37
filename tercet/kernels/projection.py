"""Fuses the linear layers that read the same vectors, such as Q, K and V, into one product."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..modeling.losses.loss_terms import is_plain


def project(module: nn.Module, hidden: Tensor, *layers: nn.Linear) -> list[Tensor] | None:
    """Return each layer's output. The outputs lie side by side in one tensor, as the other kernels read them."""
    if not all(is_plain(layer, nn.Linear) for layer in layers) or len({one.bias is None for one in layers}) > 1:
        return None
    if hidden.numel() < hidden.shape[-1] ** 2:  # the outputs are less to copy than the weights
        return [layer(hidden) for layer in layers]
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    joined = F.linear(hidden, torch.cat([layer.weight for layer in layers]), bias)
    # Unlike those of `split`, these parts may be changed in place. Nothing reads `joined` after such a change.
    parts = joined.unsafe_split_with_sizes([len(layer.weight) for layer in layers], -1)
    for place, part in enumerate(parts):
        vars(part).update(joined=joined, place=(place, len(parts)))
    return list(parts)


def side_by_side(*parts: Tensor) -> Tensor:
    """Join tensors along their last dimension. The unchanged outputs of `project` need no copy."""
    joined = vars(parts[0]).get("joined")
    for place, part in enumerate(parts):
        if vars(part).get("place") != (place, len(parts)) or vars(part)["joined"] is not joined or part._version:
            return torch.cat(parts, dim=-1)
    return vars(parts[0])["joined"]
