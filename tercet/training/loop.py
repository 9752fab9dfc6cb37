"""Runs the one training loop. The loop takes any stream of batches, and knows no task."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from accelerate.utils import gather_object
from torch import Tensor

from ..data.corpus.corpus import DataPosition
from ..distributed.ddp import GlobalBatch
from ..distributed.gradient_cache import mark_random_state
from ..distributed.strategy import Strategy
from ..errors import Diverged
from ..kernels.apply import fused_operations
from ..kernels.comparison import compared_operations
from ..kernels.formulas import follow_edited_formulas
from ..utils.hardware import release_cached_memory
from ..utils.logging import logger
from .optim.optimizers import Muon
from .optim.schedule import Schedule

_MAX_FAILURES = 10  # steps in a row whose loss or gradient is not finite
_STEPS_BETWEEN_RELEASES = 20
_STORED_FIELDS = ("number", "loss", "learning_rate", "tokens", "epochs", "progress", "is_last", "seconds")


@dataclass(frozen=True)
class Step:
    """Describes one update of the weights. `Step()` describes the start of a run."""

    number: int = 0
    loss: float = math.nan  # NaN if the loss or the gradient was not finite, and the update was skipped
    learning_rate: float = 0.0
    tokens: int = 0
    epochs: float = 0.0
    progress: float = 0.0  # from 0 to 1, towards the nearest limit
    is_last: bool = False
    seconds: float = 0.0  # since the first step began, over all starts of the run
    position: DataPosition = field(default_factory=DataPosition)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED_FIELDS} | {"place": self.position.state_dict()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        position = DataPosition.from_state_dict(state["place"])
        return cls(**{name: state[name] for name in _STORED_FIELDS}, position=position)


def train_steps(
    strategy: Strategy,
    optimizers: list[torch.optim.Optimizer],
    batches: Iterable[GlobalBatch],
    schedule: Schedule,
    after: Step,
) -> Iterator[Step]:
    """Train until the schedule ends. After each step, pause for the caller to log, evaluate and save."""
    follow_edited_formulas(strategy.model)
    strategy.wrap()
    accelerator = strategy.accelerator
    stages = accelerator.num_processes // strategy.shard.replicas  # each of a replica's stages counts its targets
    scaler = accelerator.scaler
    progress = after.progress
    started = time.monotonic() - after.seconds
    failures = 0
    with ExitStack() as kernels:
        for number, batch in enumerate(batches, start=after.number + 1):
            if not strategy.model.training:  # after loading or evaluating, which a wrapper does not notice
                strategy.wrapped.train()
            targets = {name: count // stages for name, count in accelerator.reduce(batch.targets, "sum").items()}
            batch = replace(batch, targets=targets)
            if strategy.runtime.fused_kernels and number == after.number + 1:
                own_loss = _first_gradients(strategy, optimizers, batch, kernels)
            else:
                own_loss = strategy.compute_gradients(batch)
            # Rank 0's clock counts for all. It is sent with the loss, since every message takes time.
            clock = own_loss.new_full((), time.monotonic() - started if accelerator.is_main_process else 0.0)
            summed = accelerator.reduce(torch.stack([own_loss, clock]), "sum")
            for optimizer in optimizers if scaler else ():
                scaler.unscale_(optimizer)
            norm = strategy.clip_gradients().to(own_loss)
            loss, seconds, gradient_norm = torch.cat([summed, norm[None]]).tolist()  # the one wait for the device
            is_finite = math.isfinite(loss + gradient_norm)
            # Under fp16, a gradient overflows until the scaler has found its scale. That update is skipped too.
            is_overflow = not is_finite and scaler and math.isfinite(loss) and scaler.get_scale() > 1
            if not is_overflow:
                failures = 0 if is_finite else failures + 1
            if failures >= _MAX_FAILURES:
                cure = "Pass --precision fp32, lower" if scaler else "Lower"
                raise Diverged(f"Training diverged at step {number}. {cure} --learning_rate, or raise --warmup_steps.")

            rate = schedule.learning_rate(number - 1, progress)
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = rate * group.get("rate_factor", 1.0)
                if is_finite:
                    optimizer.step()
                optimizer.zero_grad()
            if scaler:
                scaler.update()
            if number % _STEPS_BETWEEN_RELEASES == 0:
                release_cached_memory(accelerator.device)

            progress = schedule.progress(number, batch.epochs, seconds)
            is_last = batch.is_last or schedule.is_finished(number, progress)
            loss = loss if is_finite or is_overflow else math.nan
            yield Step(number, loss, rate, batch.tokens, batch.epochs, progress, is_last, seconds, batch.position)
            if is_last:
                return


def _first_gradients(
    strategy: Strategy, optimizers: list[torch.optim.Optimizer], batch: GlobalBatch, kernels: ExitStack
) -> Tensor:
    """Compute the first gradients, and compare the kernels meanwhile. If all agree, `kernels` keeps them lent."""
    model, device = strategy.model, strategy.accelerator.device
    rewind = mark_random_state(device)
    is_compiled = strategy.runtime.torch_compile
    eager = torch.compiler.set_stance("force_eager") if is_compiled else nullcontext()
    with eager, compared_operations(model, device.type) as own_differing:
        loss = strategy.compute_gradients(batch)
    if differing := sorted(set(gather_object(list(own_differing)))):
        logger.warning(
            f"The kernel for `{'` and `'.join(differing)}` does not compute what the model's code does, as after an "
            "edit. So this run trains with the model's code and no kernels, as with --fused_kernels false."
        )
        for optimizer in optimizers:
            if isinstance(optimizer, Muon):
                optimizer.fused = False
    else:
        kernels.enter_context(fused_operations(model, device.type))
    if not differing and not is_compiled:
        return loss
    rewind()  # the first step runs again, in the same way as the later ones will
    model.zero_grad()
    return strategy.compute_gradients(batch)
