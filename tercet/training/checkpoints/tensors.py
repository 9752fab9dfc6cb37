"""Turns the optimizers' state and the random generators into named tensors for a checkpoint, and back.

The names are those of the whole model, so a run can resume under another strategy or number of processes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from ...distributed.ddp import Tensors
from ...distributed.strategy import Strategy


def gather_optimizer_state(strategy: Strategy, optimizers: Sequence[torch.optim.Optimizer]) -> Tensors:
    """Return the whole state in rank 0. Every process must call this."""
    states = {weight: state for optimizer in optimizers for weight, state in optimizer.state.items()}
    own = {
        f"{name}/{key}": value
        for name, weight in strategy.weights.items()
        for key, value in states.get(weight, {}).items()
    }
    return strategy.gather(own)


def load_optimizer_state(strategy: Strategy, optimizers: Sequence[torch.optim.Optimizer], tensors: Tensors) -> None:
    optimizer_of = {weight: one for one in optimizers for group in one.param_groups for weight in group["params"]}
    for full_name, value in tensors.items():
        name, _, key = full_name.rpartition("/")
        if (weight := strategy.weights.get(name)) is not None:  # else another pipeline stage holds it
            optimizer_of[weight].state[weight][key] = strategy.local_part(value, weight)


def gather_random_state(accelerator: Accelerator) -> Tensors:
    """Return the state of every process's generators. Every process must call this."""
    own = {name: generator.get_rng_state().tolist() for name, generator in _generators(accelerator).items()}
    return {
        f"{rank}/{name}": torch.tensor(state, dtype=torch.uint8)
        for rank, states in enumerate(gather_object([own]))
        for name, state in states.items()
    }


def load_random_state(accelerator: Accelerator, tensors: Tensors) -> None:
    """Restore this process's generators. A process that the earlier run did not have keeps its own seed."""
    for name, generator in _generators(accelerator).items():
        if (state := tensors.get(f"{accelerator.process_index}/{name}")) is not None:
            generator.set_rng_state(state.clone())


def _generators(accelerator: Accelerator) -> dict[str, Any]:
    """Return, by device type, the modules that have `get_rng_state` and `set_rng_state`."""
    device = accelerator.device
    return {"cpu": torch} if device.type == "cpu" else {"cpu": torch, device.type: torch.get_device_module(device)}
