"""Gives a model that was built on the meta device its first weights, a module at a time."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...errors import TercetError
from .block import Block


def initialize_weights(model: PreTrainedModel, seed: int, then: Callable[[Block], object] = lambda block: None) -> None:
    """They depend on the seed alone. `then` gets each block once it is whole, and may shard it or let it go."""

    def visit(module: nn.Module) -> None:
        for child in module.children():
            visit(child)
        if empty := [tensor for tensor in (*module.parameters(False), *module.buffers(False)) if tensor.is_meta]:
            for tensor in empty:
                unset = math.nan if tensor.is_floating_point() else 0
                _put(tensor, torch.full_like(tensor, unset, device="cpu"))
            model._init_weights(module)
            for tensor in empty:
                tensor._is_hf_initialized = True  # type: ignore[attr-defined]  # a tied output layer leaves it alone
                if tensor.isnan().any():
                    raise TercetError(f"{type(module).__name__} must fill its own tensors in reset_parameters().")
        if isinstance(module, Block):
            then(module)

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        visit(model)


def build_on_meta(kind: type[PreTrainedModel], config: object) -> PreTrainedModel:
    with torch.device("meta"):
        return kind(config)


def build_from_weights(kind: type[PreTrainedModel], config: object, weights: Mapping[str, Tensor]) -> PreTrainedModel:
    """A model around these tensors, which are not copied."""
    model = build_on_meta(kind, config)
    for name, parameter in model.named_parameters():
        _put(parameter, weights[name])
        parameter._is_hf_initialized = True
    initialize_weights(model, seed=0)  # the position tables
    return model.eval()


def _put(tensor: Tensor, values: Tensor) -> None:
    """In place, so that tied weights stay one."""
    is_weight = isinstance(tensor, nn.Parameter)
    torch.utils.swap_tensors(tensor, nn.Parameter(values, tensor.requires_grad) if is_weight else values)
