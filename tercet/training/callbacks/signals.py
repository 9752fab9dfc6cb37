"""Holds Ctrl-C and SIGTERM back until the step is done and a checkpoint is written. A second signal acts at once."""

import os
import signal
import threading
from typing import Any

from ..callback import Callback
from ..loop import Step
from ..trainer import Trainer

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Signals(Callback):
    def __init__(self) -> None:
        self.received = 0
        self.earlier_handlers: dict[int, Any] = {}

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            restorable = [number for number in _SIGNALS if signal.getsignal(number) is not None]
            self.earlier_handlers = {number: signal.signal(number, self._receive) for number in restorable}

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        trainer.requests.signal = self.received

    def on_train_end(self, trainer: Trainer, step: Step) -> None:
        self._restore_handlers()

    def _receive(self, number: int, frame: object) -> None:
        self.received = number
        self._restore_handlers()
        # Logging takes locks, which the interrupted code may hold.
        os.write(2, b"\nStopping after this step, with a checkpoint. Interrupt again to stop at once.\n")

    def _restore_handlers(self) -> None:
        for number, handler in self.earlier_handlers.items():
            signal.signal(number, handler)
