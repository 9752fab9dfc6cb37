"""The one training loop. It takes any stream of updates, and knows no task by name."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn

from ..errors import TercetError
from .corpus import Place
from .hardware import autocast
from .options import TrainingOptions
from .schedule import Schedule
from .updates import Update

_MOST_FAILURES = 10  # non-finite gradients in a row


@dataclass
class Step:
    number: int
    loss: float  # NaN where it or its gradient was not finite, and the update was skipped
    learning_rate: float
    tokens: int
    epochs: float
    progress: float
    is_last: bool
    seconds: float = 0.0  # since the first step began, over all the run's starts
    place: Place = field(default_factory=Place)


def train_steps(
    model: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    updates: Iterable[Update],
    schedule: Schedule,
    accelerator: Accelerator,
    after: Step | None = None,
) -> Iterator[Step]:
    """Train until the schedule ends, pausing after each update for the caller to log, evaluate and save."""
    options, failures = schedule.options, 0
    wrapped, *optimizers = accelerator.prepare(model, *optimizers)
    taken, progress, seconds = (after.number, after.progress, after.seconds) if after else (0, 0.0, 0.0)
    started = time.monotonic() - seconds
    for done, update in enumerate(updates, start=taken):
        if not model.training:  # after loading or evaluating, which the wrapper does not notice
            wrapped.train()
        loss = _accumulate_gradients(wrapped, update, options, accelerator)
        norm = accelerator.clip_grad_norm_(model.parameters(), options.max_grad_norm or math.inf)
        # Under fp16 the scaler expects overflows, and skips those updates itself.
        value, size = torch.stack([loss, norm.to(loss)]).tolist()  # the step's one wait for the device
        failures = 0 if math.isfinite(value + size) or accelerator.scaler is not None else failures + 1
        if failures >= _MOST_FAILURES:
            raise TercetError(f"Training diverged at step {done + 1}. Lower --learning_rate, or raise --warmup_steps.")

        rate = schedule.rate(done, progress)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            if not failures:
                optimizer.step()
            optimizer.zero_grad()

        seconds = time.monotonic() - started
        if accelerator.num_processes > 1:  # one clock for all
            seconds = broadcast(torch.tensor(seconds, device=accelerator.device)).item()
        progress = schedule.progress(done + 1, update.epochs, seconds)
        finished = update.is_last or schedule.finished(done + 1, progress)
        shown = math.nan if failures else value
        yield Step(done + 1, shown, rate, update.tokens, update.epochs, progress, finished, seconds, update.place)
        if finished:
            return


def _accumulate_gradients(
    model: nn.Module, update: Update, options: TrainingOptions, accelerator: Accelerator
) -> Tensor:
    """Each term is divided by its count over the whole update, so the passes add up to one large batch."""
    targets = accelerator.reduce(update.targets, "sum")
    total = torch.zeros((), device=accelerator.device)
    for number, batch in enumerate(update.passes, start=1):
        with accelerator.no_sync(model) if number < len(update.passes) else nullcontext():
            with autocast(accelerator.device, options.precision):
                terms = model(**batch, loss_only=True, smoothing=options.label_smoothing_factor).terms
            loss = update.weight * torch.stack([term.mean(targets[name]) for name, term in terms.items()]).sum()
            accelerator.backward(loss * accelerator.num_processes)  # their gradients are averaged
        total += loss.detach()
    return accelerator.reduce(total, "sum")
