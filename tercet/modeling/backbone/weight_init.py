"""Builds a model on the meta device, and gives it its first weights one module at a time."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...errors import TercetError
from .block import Block


def initialize_weights(
    model: PreTrainedModel, seed: int, on_block: Callable[[Block], object] = lambda block: None
) -> None:
    """Fill every tensor that is still on the meta device. The values depend only on `seed`.

    `on_block` is called with each block as soon as the block is filled, and may shard the block or free it.
    """

    def visit(module: nn.Module) -> None:
        for child in module.children():
            visit(child)
        own_tensors = (*module.parameters(recurse=False), *module.buffers(recurse=False))
        if unfilled := [tensor for tensor in own_tensors if tensor.is_meta]:
            for tensor in unfilled:
                unset = math.nan if tensor.is_floating_point() else 0
                _set_values(tensor, torch.full_like(tensor, unset, device="cpu"))
            model._init_weights(module)
            for tensor in unfilled:
                # The flag keeps a tied output layer from initializing the shared tensor again.
                tensor._is_hf_initialized = True  # type: ignore[attr-defined]
                if tensor.isnan().any():
                    raise TercetError(f"{type(module).__name__} must fill its own tensors in reset_parameters().")
        if isinstance(module, Block):
            on_block(module)

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        visit(model)


def build_on_meta(model_class: type[PreTrainedModel], config: object) -> PreTrainedModel:
    with torch.device("meta"):
        return model_class(config)


def build_from_weights(
    model_class: type[PreTrainedModel], config: object, weights: Mapping[str, Tensor]
) -> PreTrainedModel:
    """Build a model that uses these tensors as its parameters, without copying them."""
    model = build_on_meta(model_class, config)
    for name, parameter in model.named_parameters():
        give_weight(parameter, weights[name])
    initialize_weights(model, seed=0)  # fills the buffers, such as the sinusoidal table
    return model.eval()


def give_weight(parameter: Tensor, values: Tensor) -> None:
    """Fill a parameter that is on the meta device, so that `initialize_weights` leaves it as it is."""
    _set_values(parameter, values)
    parameter._is_hf_initialized = True  # type: ignore[attr-defined]


def _set_values(tensor: Tensor, values: Tensor) -> None:
    """Replace the values of `tensor` in place, so that tied weights stay tied."""
    is_weight = isinstance(tensor, nn.Parameter)
    torch.utils.swap_tensors(tensor, nn.Parameter(values, tensor.requires_grad) if is_weight else values)
