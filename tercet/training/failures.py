"""Ends a run in a way that the user can act on: after a signal, a full disk, exhausted memory or a lost process."""

import errno
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import torch
import torch.distributed as dist
from safetensors import SafetensorError

from ..errors import TercetError


def exit_for_signal(number: int) -> NoReturn:
    """End the process as the signal would have, had it not been held back."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)


@contextmanager
def explain_failures(output_dir: str) -> Iterator[None]:
    """Turn the failures that have a known cure into a `TercetError`."""
    try:
        yield
    except (OSError, SafetensorError, MemoryError, RuntimeError) as error:
        if (message := _explain(error, output_dir)) is None:
            raise
        if any(Path(output_dir).glob("checkpoints/step-*")):
            message += " The last checkpoint is whole: go on with --resume_from_checkpoint latest."
        raise TercetError(message) from error


def _explain(error: Exception, output_dir: str) -> str | None:
    cause = error.__cause__ or error  # a pipeline stage wraps its errors
    if isinstance(cause, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(cause):
        cure = "Raise --gradient_accumulation_steps, or in a new run lower --max_seq_length or --preset."
        return f"The memory ran out. {cure}"
    if re.search("Connection (closed|reset) by peer|Broken pipe", str(cause)) and dist.is_initialized():
        return "Another process of this run has ended, so this one ends too."
    for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if reason in str(error):
            return f"Cannot write to {output_dir}: {reason.lower()}. Free some space."
    return None
