"""Writes checkpoints: by the clock, by steps, at the last step, and when a signal ends the run.

Ctrl-C, SIGTERM and a closed terminal's SIGHUP are held back until the step is done and its checkpoint is written.
"""

import os
import signal
import stat
import threading
import time
from contextlib import suppress
from typing import Any

from torch import nn

from ...options.groups import OutputOptions
from ...utils.logging import logger
from ..callback import Callback
from ..checkpoints.manager import Checkpoint, CheckpointManager
from ..loop import Step
from ..trainer import Trainer

_HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none
_SIGNALS = [number for number in (signal.SIGINT, signal.SIGTERM, _HANG_UP) if number]


class Signals(Callback):
    def __init__(self) -> None:
        self.received = 0
        self.earlier_handlers: dict[int, Any] = {}

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            # An ignored signal, as under nohup, stays ignored. A handler from outside Python could not be restored.
            handled = [number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
            self.earlier_handlers = {number: signal.signal(number, self._receive) for number in handled}

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        trainer.requests.signal = self.received

    def on_train_end(self, trainer: Trainer, step: Step) -> None:
        for number, handler in self.earlier_handlers.items():
            signal.signal(number, handler)

    def _receive(self, number: int, frame: object) -> None:
        """Note the signal. A second one acts at once, except SIGHUP, which both the shell and the system send."""
        self.received = number
        for other, handler in self.earlier_handlers.items():
            if other != _HANG_UP:
                signal.signal(other, handler)
        with suppress(OSError):  # logging takes locks, which the interrupted code may hold
            os.write(2, b"\nStopping after this step, with a checkpoint. Interrupt again to stop at once.\n")
        if number == _HANG_UP:
            _discard_terminal_output()


def _discard_terminal_output() -> None:
    """Send output that does not go to a file nowhere, since a write to a closed terminal or pipe would end the run."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(nowhere.fileno(), descriptor)


class Checkpointing(Callback):
    def __init__(self, options: OutputOptions, resumed: Checkpoint | None) -> None:
        self.options = options
        self.manager = CheckpointManager(options.output_dir, options.save_total_limit, resumed)
        self.is_resumed = resumed is not None
        self.saved_at = time.monotonic()

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        """Copy resumed weights into memory. They are mapped from a file, which Windows could not prune otherwise."""
        if self.is_resumed:
            for weight in trainer.run.spec.changing_weights(trainer.strategy.model).values():
                if type(weight) is nn.Parameter and weight.is_cpu:  # a shard is a copy already
                    weight.data = weight.data.clone()

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        minutes = (time.monotonic() - self.saved_at) / 60
        due_by_clock = trainer.accelerator.is_main_process and minutes >= self.options.save_minutes
        due_by_steps = self.options.save_steps and step.number % self.options.save_steps == 0
        if step.is_last or due_by_clock or due_by_steps:
            trainer.requests.save = True

    def on_save(self, trainer: Trainer, step: Step) -> None:
        folder = trainer.save_checkpoint(self.manager)
        self.saved_at = time.monotonic()
        if folder and trainer.requests.signal:
            logger.warning(f"Stopped at step {step.number}, in {folder}. Go on with --resume_from_checkpoint latest.")
