"""Owns the clock of a run: the time limit, its shares, the speed of the machine, and the deadline of each phase."""

import json
import math
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import nn

from ..configuration.family_configs import TercetBertConfig
from ..distributed.collectives import from_rank_zero
from ..distributed.launch import Machine
from ..modeling.flops import TokenFlops
from ..modeling.models.bert import TercetBertModel
from ..storage.cache import speeds_file
from ..utils.hardware import autocast
from ..utils.logging import is_rank_zero, logger


class Shares(NamedTuple):
    """The parts of the time limit that a plan counts on. Training also gets the time that the others leave."""

    setting_up: float
    training: float
    baselines: float
    scoring: float


SHARES = Shares(setting_up=0.15, training=0.65, baselines=0.05, scoring=0.15)
_GRACE_SHARE = 0.04  # a phase may run over by this share of the limit, so that a little noise costs no examples
_MIN_GRACE_SECONDS = 5.0
_MIN_PHASE_SECONDS = 2.0  # that a phase gets even after the deadline, so that a small job is never cut
_FIRST_SLICE = 16
_TIMED_PASSES = 4
_CLEARLY_FASTER = 1.15
_BUSY_SPEED = 0.5  # of the usual speed


class OutOfTime(Exception):
    """A phase has reached its deadline."""


@dataclass(frozen=True)
class Budget:
    """A time limit. Without one, `seconds` is infinite, and so is all that the budget pays for."""

    seconds: float = math.inf
    started: float = 0.0  # a reading of `time.monotonic`
    flops_per_second: float = 1.0  # of training steps, over all processes, once `measured` has been called
    seconds_per_block: float | None = None  # on a GPU: the least time of a step, for each block of the model

    @classmethod
    def of(cls, max_minutes: float | None, started: float | None = None) -> Self:
        return cls(60 * (max_minutes or math.inf), time.monotonic() if started is None else started)

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    # What a plan may count on

    def measured(self, machine: Machine, width: int) -> Self:
        """Return the budget with this machine's speed for a model of this width. Without a limit, nothing is timed."""
        if not self.is_limited:
            return self
        device, precision = machine.accelerator.device, machine.runtime.precision
        speed = measure_speed(device, precision, width) * machine.accelerator.num_processes
        # On a GPU, a small model waits for Python and not for its products.
        least = None if device.type == "cpu" else _seconds_per_step(device, precision, 64, layers=4, rows=1) / 4
        return replace(self, flops_per_second=from_rank_zero(speed), seconds_per_block=from_rank_zero(least))

    def flops(self, share: float) -> float:
        return share * self.seconds * self.flops_per_second

    # The clock

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def set_to(self, elapsed: float) -> Self:
        """Return the budget with its clock set back or forward: after a download, or when a run resumes."""
        return replace(self, started=time.monotonic() - elapsed)

    def left(self) -> float:
        """Return the seconds until the deadline."""
        return self.seconds + self._grace - self.elapsed()

    def allowance(self, share: float = 1.0, kept_seconds: float = 0.0) -> float:
        """Return the seconds that a phase may take from now: its share of the limit, if `kept_seconds` then remain."""
        if not self.is_limited:
            return math.inf
        return max(_MIN_PHASE_SECONDS, min(share * self.seconds + self._grace, self.left() - kept_seconds))

    @property
    def _grace(self) -> float:
        return max(_MIN_GRACE_SECONDS, _GRACE_SHARE * self.seconds)


def slices_within(
    seconds: float, count: int, largest: int | None = None, in_every_process: bool = False
) -> Iterator[slice]:
    """Yield slices of `count` items for the caller to work on, until all are done or `seconds` have passed.

    The first slice is always given. Each further one should take an eighth of the time that is left, so that the work
    ends on time also if the machine turns much slower. If every process does the work, all follow the clock of rank 0.
    """
    largest = largest or count
    deadline = time.monotonic() + seconds
    size = largest if seconds == math.inf else _FIRST_SLICE
    done = 0
    while done < count and size:
        began = time.monotonic()
        yield slice(done, min(count, done + size))
        done += size
        left = deadline - time.monotonic()
        items_per_second = size / max(1e-6, time.monotonic() - began)
        affordable = items_per_second * min(left, max(1.0, left / 8))
        size = max(0, int(min(largest, 4 * size, affordable)))
        size = from_rank_zero(size) if in_every_process else size


@contextmanager
def stop_after(seconds: float, modules: Iterable[nn.Module]) -> Iterator[None]:
    """Raise `OutOfTime` when one of the modules is called after `seconds` have passed."""
    deadline = time.monotonic() + seconds

    def check(*_: object) -> None:
        if time.monotonic() > deadline:
            raise OutOfTime

    with ExitStack() as hooks:
        for module in modules if seconds < math.inf else ():
            hooks.enter_context(module.register_forward_pre_hook(check))
        yield


def measure_speed(device: torch.device, precision: str | None, width: int) -> float:
    """Return the FLOPs per second of training steps on one block of this width, when the machine is not busy.

    A plan must not depend on what else runs at the moment. So the cache keeps the speed, and only a clearly higher
    one replaces it. The deadlines deal with a machine that is slower than planned.
    """
    on_cpu = device.type == "cpu"
    width = 64 * max(1, min(width, 768 if on_cpu else 2048) // 64)  # a wider block is no faster
    rows = 4 if on_cpu else 64
    flops = 128 * rows * TokenFlops.of_shape({"hidden_size": width, "num_hidden_layers": 1}).in_blocks()
    speed = flops / _seconds_per_step(device, precision, width, layers=1, rows=rows)

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    key = f"{platform.node()}, {name}, {torch.get_num_threads()} threads, {precision}, width {width}"
    path = speeds_file()
    known: dict[str, float] = {}
    with suppress(OSError, ValueError, TypeError):
        known = {name: float(value) for name, value in dict(json.loads(path.read_bytes())).items()}
    usual = known.get(key, 0.0)
    if speed < _BUSY_SPEED * usual:
        logger.info(f"The machine runs at {speed / usual:.0%} of its usual speed, so the run will get less done.")
    if speed < _CLEARLY_FASTER * usual:
        return usual
    if is_rank_zero():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(known | {key: speed}, indent=1))
    return speed


@torch.enable_grad()
def _seconds_per_step(device: torch.device, precision: str | None, width: int, layers: int, rows: int) -> float:
    """Time training steps of a model with random weights on `rows` of 128 tokens. Returns the shortest time."""
    shape = {"hidden_size": width, "num_attention_heads": width // 64, "num_hidden_layers": layers, "vocab_size": 8}
    with torch.random.fork_rng([]):
        model = TercetBertModel(TercetBertConfig(**shape, dropout=0.0, attention_dropout=0.0)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=device.type in ("cpu", "cuda"))
    ids = torch.ones(rows, 128, dtype=torch.long, device=device)
    seconds = []
    for _ in range(1 + _TIMED_PASSES):  # the first also allocates the memory
        began = time.monotonic()
        with autocast(device, precision):
            loss = model(ids).last_hidden_state[..., 0].mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        seconds.append(time.monotonic() - began)
    return max(1e-6, min(seconds))
