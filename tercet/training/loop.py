"""The one training loop. It takes any stream of updates, and knows no task by name."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import torch

from ..errors import Diverged
from .corpus.blocks import Place
from .parallel.replicated import Replicated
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
    layout: Replicated,
    optimizers: list[torch.optim.Optimizer],
    updates: Iterable[Update],
    schedule: Schedule,
    after: Step | None = None,
) -> Iterator[Step]:
    """Train until the schedule ends, pausing after each update for the caller to log, evaluate and save."""
    accelerator, optimizers, failures = layout.accelerator, layout.begin(optimizers), 0
    copies = accelerator.num_processes // layout.division.replicas  # the stages of a replica count the same targets
    taken, progress, seconds = (after.number, after.progress, after.seconds) if after else (0, 0.0, 0.0)
    started = time.monotonic() - seconds
    for done, update in enumerate(updates, start=taken):
        if not layout.model.training:  # after loading or evaluating, which a wrapper does not notice
            layout.wrapped.train()
        targets = {name: count // copies for name, count in accelerator.reduce(update.targets, "sum").items()}
        loss = layout.gradients(replace(update, targets=targets))
        # The first process's clock counts for all. It travels with the loss, since every message takes time.
        clock = loss.new_full((), (time.monotonic() - started) * accelerator.is_main_process)
        summed = accelerator.reduce(torch.stack([loss, clock]), "sum")
        value, seconds, size = torch.cat([summed, layout.clip().to(loss)[None]]).tolist()  # the one wait for the device
        # Under fp16 the scaler expects overflows, and skips those updates itself.
        failures = 0 if math.isfinite(value + size) or accelerator.scaler is not None else failures + 1
        if failures >= _MOST_FAILURES:
            raise Diverged(f"Training diverged at step {done + 1}. Lower --learning_rate, or raise --warmup_steps.")

        rate = schedule.rate(done, progress)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            if not failures:
                optimizer.step()
            optimizer.zero_grad()

        progress = schedule.progress(done + 1, update.epochs, seconds)
        finished = update.is_last or schedule.finished(done + 1, progress)
        shown = math.nan if failures else value
        yield Step(done + 1, shown, rate, update.tokens, update.epochs, progress, finished, seconds, update.place)
        if finished:
            return
