"""Exchanges values between the processes of a run. Every process must call these functions in the same order."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from ..errors import TercetError
from ..utils.logging import is_rank_zero

Value = TypeVar("Value")

_RANK_ZERO_TIMEOUT = timedelta(days=7)  # it may train a tokenizer, evaluate or upload meanwhile


def from_rank_zero(value: Value) -> Value:
    """Return rank 0's `value` in every process. Only here do the processes wait for as long as rank 0 works."""
    values = [value]
    if dist.is_initialized() and dist.get_world_size() > 1:
        dist.broadcast_object_list(values, src=0, group=waiting_group(dist.group.WORLD))
    return values[0]


@cache
def waiting_group(world: object) -> Any:
    """Return a second group of the processes in `world`, with the long timeout."""
    return dist.new_group(timeout=_RANK_ZERO_TIMEOUT)


def run_on_rank_zero(function: Callable[..., Value], *arguments: Any) -> Value:
    """Call `function` in rank 0 only. Every process gets its result, or raises its `TercetError`."""
    outcome: tuple[Any, TercetError | None] = None, None
    if is_rank_zero():
        try:
            outcome = function(*arguments), None
        except TercetError as error:
            outcome = None, error
    result, refusal = from_rank_zero(outcome)
    if refusal:
        raise refusal
    return result


def require_same_everywhere(value: object, complaint: str) -> None:
    """Raise the error "Process N `complaint`" if a process has another value than rank 0."""
    first, *others = gather_object([value])
    for rank, other in enumerate(others, start=1):
        if other != first:
            raise TercetError(f"Process {rank} {complaint}")


def max_over_ranks(accelerator: Accelerator, values: Sequence[int]) -> list[int]:
    if accelerator.num_processes == 1:
        return list(values)
    return accelerator.gather(torch.tensor([values], device=accelerator.device)).amax(0).tolist()


def sum_gradients(weights: Iterable[Tensor], group: Any = None) -> None:
    """Replace each gradient by its sum over the processes of `group`, by default all."""
    pending = [dist.all_reduce(one.grad, group=group, async_op=True) for one in weights if one.grad is not None]
    for work in pending:
        work.wait()


def local_shard(tensor: Tensor) -> Tensor:
    """Return the rows of a sharded tensor that this process holds. Any other tensor is returned whole."""
    return getattr(tensor, "_local_tensor", tensor)
