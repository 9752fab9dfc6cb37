"""Writing a model's folder without harm to what is in it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import TercetError

_LEFT_BY_A_FAILED_RUN = {"run.yaml", "log.jsonl"}
# An earlier model's files, which loading would pick up if the new model has none to replace them with.
_STALE = (
    *("generation_config.json", "chat_template.jinja", "model*.safetensors", "model.safetensors.index.json"),
    "metrics.json",
)


def check_output(folder: str, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that cannot be written or that holds something already."""
    path = Path(folder)
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise TercetError(f"Cannot write to {folder}: {existing} is not a writable folder.")
    if path.exists() and not overwrite and {entry.name for entry in path.iterdir()} - _LEFT_BY_A_FAILED_RUN:
        raise TercetError(f"{folder} is not empty. Choose another folder, or pass --overwrite_output_dir.")


@contextmanager
def replacing(folder: str) -> Iterator[Path]:
    """A place to write a model. One that was in `folder` before stays whole until the new one is complete."""
    is_new = not Path(folder).exists()
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as staging:
            yield Path(staging)
            for stale in [path for pattern in _STALE for path in Path(folder).glob(pattern)]:
                if not Path(staging, stale.name).exists():
                    stale.unlink()
            for path in Path(staging).iterdir():
                path.replace(Path(folder, path.name))
    finally:
        if is_new:
            with suppress(OSError):  # if it is empty, nothing came of it
                Path(folder).rmdir()
