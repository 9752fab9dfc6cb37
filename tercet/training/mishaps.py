"""What can end a run from outside: a signal, a full disk, exhausted memory, or another run in its folder."""

import errno
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import torch
import torch.distributed as dist
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from ..errors import TercetError
from ..utils.files import LOCK
from .options import TrainingOptions


class Interruption:
    """Holds Ctrl-C and SIGTERM back until the step is done. A second signal acts at once."""

    def __init__(self) -> None:
        self.received = 0
        self.before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = (number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None)
            self.before = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        self.__exit__()
        os.write(2, b"\nStopping after this step, with a checkpoint. Interrupt again to stop at once.\n")


def obey(number: int) -> None:
    """End as that signal would have."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)


@contextmanager
def explained(options: TrainingOptions) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, MemoryError, RuntimeError) as error:
        saved = any(Path(options.output_dir).glob("checkpoints/step-*"))
        then = " The last checkpoint is whole: go on with --resume_from_checkpoint latest." * saved
        cause = error.__cause__ or error  # a pipeline stage wraps its errors
        if isinstance(cause, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(cause):
            cure = "Raise --gradient_accumulation_steps, or in a new run lower --max_seq_length or --preset."
            raise TercetError(f"The memory ran out. {cure}{then}") from error
        if re.search("Connection (closed|reset) by peer|Broken pipe", str(cause)) and dist.is_initialized():
            raise TercetError(f"Another process of this run has ended, so this one ends too.{then}") from error
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if os.strerror(number) in str(error):
                full = os.strerror(number).lower()
                raise TercetError(f"Cannot write to {options.output_dir}: {full}. Free some space.{then}") from error
        raise


@contextmanager
def owning(folder: str) -> Iterator[None]:
    """The system frees the lock of a process that is killed. A folder that nothing came of is removed again."""
    made = [place for place in (Path(folder), *Path(folder).absolute().parents) if not place.exists()]
    Path(folder).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder, LOCK), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise TercetError(
            f"Another run is writing to {folder}. Wait for it, or choose another --output_dir."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(folder, LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for place in made:
                place.rmdir()
