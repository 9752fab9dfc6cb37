"""Computes the exact gradient of a `BatchLoss` in micro-batches and processes, by gradient caching (Gao et al. 2021).

The vectors of the whole batch are computed first, without activations. The loss then gives a gradient for each vector.
Each micro-batch runs again, and passes the gradient of its own vectors back into the weights.
"""

from collections.abc import Callable, Iterable

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor

from ..tasks.batches import Features


def backward_in_parts(
    accelerator: Accelerator,
    micro_batches: list[dict[str, Tensor]],
    weights: list[int],
    features_of: Callable[[dict[str, Tensor]], Features],
    loss_of: Callable[[Features], Tensor],
) -> Tensor:
    """Add this process's share of the gradient to the weights. Returns the loss of the whole batch."""
    *earlier, last = micro_batches
    rewinds, parts = [], []
    for micro_batch in earlier:
        rewinds.append(mark_random_state(accelerator.device))
        with torch.no_grad():
            parts.append(features_of(micro_batch))
        parts[-1]["vectors"].requires_grad_()
    parts.append(features_of(last))  # it keeps its activations, and so runs only once

    # A filler has no rows in the loss. It still gets a gradient, of zero, so that all processes sum the same weights.
    own = _join(
        {name: rows if weight else rows[:0] for name, rows in part.items()}
        for part, weight in zip(parts, weights, strict=True)
    )
    loss = loss_of(_with_other_processes(accelerator, own))
    accelerator.backward(loss)
    go_on = mark_random_state(accelerator.device)
    for micro_batch, part, rewind in zip(earlier, parts, rewinds, strict=False):
        rewind()  # to the dropout masks of the first pass
        features_of(micro_batch)["vectors"].backward(part["vectors"].grad)
    go_on()
    return loss.detach()


def mark_random_state(device: torch.device) -> Callable[[], None]:
    """Return a function that takes the random generators of the CPU and of `device` back to their present state."""
    module = torch.get_device_module(device)
    on_cpu = torch.get_rng_state()
    on_device = None if device.type == "cpu" else module.get_rng_state(device)

    def rewind() -> None:
        torch.set_rng_state(on_cpu)
        if on_device is not None:
            module.set_rng_state(on_device, device)

    return rewind


def _join(parts: Iterable[Features]) -> Features:
    first, *others = parts
    return {name: torch.cat([rows, *(part[name] for part in others)]) for name, rows in first.items()}


def _with_other_processes(accelerator: Accelerator, own: Features) -> Features:
    """Return the features of the whole batch. Only this process's rows lead back to the weights."""
    if accelerator.num_processes == 1:
        return own
    shares = gather_object([{name: rows.detach().cpu() for name, rows in own.items()}])
    shares = send_to_device(shares, accelerator.device)
    shares[accelerator.process_index] = own
    return _join(shares)
