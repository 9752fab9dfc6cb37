"""Exchanges values between the processes of a run. Every process must call these functions in the same order."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from ..errors import TercetError
from ..utils.logging import is_rank_zero

Value = TypeVar("Value")


def from_rank_zero(value: Value) -> Value:
    """Return rank 0's `value` in every process."""
    return broadcast_object_list([value])[0]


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
