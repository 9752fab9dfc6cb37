"""Ends a run in a way that the user can act on: after a full disk, exhausted memory or a lost process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch.distributed as dist

from ..errors import TercetError
from ..storage.files import DISK_FULL, WriteFailed, writing
from ..utils.devices import is_out_of_memory


@contextmanager
def explain_failures(output_dir: str) -> Iterator[None]:
    """Turn the failures that have a known cure into a `TercetError`."""
    try:
        with writing(output_dir, only=DISK_FULL):
            yield
    except (OSError, WriteFailed, MemoryError, RuntimeError) as error:
        if (message := _explain(error)) is None:
            raise
        if any(Path(output_dir).glob("checkpoints/step-*")):
            message += " The last checkpoint is whole: go on with --resume_from_checkpoint latest."
        raise TercetError(message) from error


def _explain(error: Exception) -> str | None:
    if isinstance(error, WriteFailed):
        return str(error)
    cause = error.__cause__ or error  # a pipeline stage wraps its errors
    if is_out_of_memory(cause):
        cure = "Raise --gradient_accumulation_steps, or in a new run lower --max_seq_length or --preset."
        cure += " A pretrained model takes far less with --lora_r 16."
        return f"The memory ran out. {cure}"
    if re.search("Connection (closed|reset) by peer|Broken pipe", str(cause)) and dist.is_initialized():
        return "Another process of this run has ended, so this one ends too."
    if "Timed out waiting" in str(cause) and dist.is_initialized():
        return "Another process of this run has stopped answering, so this one ends."
    return None
