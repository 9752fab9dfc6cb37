"""Computes the exact gradient of a `BatchLoss` in micro-batches and processes, by gradient caching (Gao et al. 2021).

The vectors of the whole batch are computed first, without activations. The loss then gives a gradient for each vector.
Each micro-batch runs again, and passes the gradient of its own vectors back into the weights.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn

from ..tasks.batch_loss import Features
from .batches import GlobalBatch


def backward_in_parts(
    accelerator: Accelerator, batch: GlobalBatch, features_of: Callable[[dict[str, Tensor]], Features]
) -> Tensor:
    """Add this process's share of the gradient to the weights. Returns the loss of the whole batch."""
    assert batch.loss is not None
    *earlier, last = batch.micro_batches
    random_states, parts = [], []
    for micro_batch in earlier:
        random_states.append(_random_state(accelerator.device))
        with torch.no_grad():
            parts.append(features_of(micro_batch))
        parts[-1]["vectors"].requires_grad_()
    parts.append(features_of(last))  # it keeps its activations, and so runs only once

    # A filler has no rows in the loss. It still gets a gradient, of zero, so that all processes sum the same weights.
    own = _join(
        {name: rows if weight else rows[:0] for name, rows in part.items()}
        for part, weight in zip(parts, batch.weights, strict=True)
    )
    loss = batch.loss.loss(_with_other_processes(accelerator, own))
    accelerator.backward(loss)
    for micro_batch, part, state in zip(earlier, parts, random_states, strict=False):
        with _replaying(accelerator.device, state):  # the same dropout as in the first pass
            features_of(micro_batch)["vectors"].backward(part["vectors"].grad)
    return loss.detach()


def sum_gradients(weights: Iterable[nn.Parameter]) -> None:
    """Replace each gradient by its sum over the processes."""
    pending = [dist.all_reduce(weight.grad, async_op=True) for weight in weights if weight.grad is not None]
    for work in pending:
        work.wait()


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


def _random_state(device: torch.device) -> Tensor:
    return torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)


@contextmanager
def _replaying(device: torch.device, state: Tensor) -> Iterator[None]:
    """Draw the random numbers that followed `state` again, and then go on where the generator was before."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)
        yield
