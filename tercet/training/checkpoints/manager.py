"""Finds, checks, writes and prunes checkpoints. Each is a model folder with more in it, and is whole or absent."""

import json
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...errors import TercetError
from ...utils.files import files_in, flush
from ...utils.logging import logger

CHECKPOINT_FORMAT = 1
_STATE = "state.json"
_CHECKSUMS = "checksums.json"
_FOLDER_NAME = re.compile(r"step-(\d+)")


class DamagedCheckpoint(TercetError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the state, after checking every file against its checksum."""
        try:
            checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
            changed = [name for name in (_STATE, *checksums) if checksums.get(name) != _checksum(folder / name)]
        except (OSError, ValueError, TypeError) as error:
            unreadable = Path(getattr(error, "filename", None) or _CHECKSUMS).name
            raise DamagedCheckpoint(f"The checkpoint {folder} is damaged: {unreadable} cannot be read.") from error
        if changed:
            raise DamagedCheckpoint(f"The checkpoint {folder} is damaged: {changed[0]} is not as it was written.")
        state = json.loads((folder / _STATE).read_bytes())
        if state["format_version"] > CHECKPOINT_FORMAT:
            raise TercetError(
                f"The checkpoint {folder} has format_version {state['format_version']}, and this tercet reads up to "
                f"{CHECKPOINT_FORMAT}. Upgrade tercet."
            )
        return cls(folder, state)

    @property
    def step(self) -> int:
        return self.state["step"]["number"]

    def belongs_to(self, output_dir: str) -> bool:
        return self.folder.parent.resolve() == Path(output_dir, "checkpoints").resolve()


def find_checkpoint(name: str, output_dir: str) -> Checkpoint | None:
    """Open the checkpoint that `name` stands for: `latest`, a run's folder, or one checkpoint's folder.

    A damaged checkpoint gives way to the one before it. For `latest`, None means that there is no checkpoint yet.
    """
    path = Path(output_dir if name == "latest" else name)
    if _FOLDER_NAME.fullmatch(path.name) and path.is_dir():
        candidates = [folder for folder in _list_checkpoints(path.parent) if _step_of(folder) < _step_of(path)] + [path]
    elif (path / _STATE).exists():
        candidates = [path]
    else:
        candidates = _list_checkpoints(path / "checkpoints") or _list_checkpoints(path)
    for folder in reversed(candidates):
        try:
            return Checkpoint.open(folder)
        except DamagedCheckpoint as damage:
            if folder == candidates[0]:
                raise TercetError(f"{damage} There is none before it.") from damage
            logger.warning(f"{damage} The one before it is used.")
    if name != "latest":
        raise TercetError(f"There is no checkpoint in {name}.")
    return None


class CheckpointManager:
    """Keeps the newest checkpoints of one run. Those of other runs are deleted once it has written one of its own."""

    def __init__(self, output_dir: str, limit: int, resumed: Checkpoint | None) -> None:
        self.parent = Path(output_dir, "checkpoints")
        self.limit = limit
        self.kept: list[Path] = []
        if resumed and resumed.belongs_to(output_dir):
            self.kept = [folder for folder in _list_checkpoints(self.parent) if _step_of(folder) <= resumed.step]

    def save(self, step: int, state: dict[str, Any], write_files: Callable[[Path], None]) -> Path:
        """Write a checkpoint under a temporary name, and rename it when it is whole. Returns its folder."""
        folder = self.parent / f"step-{step:08}"
        partial = self.parent / ".partial"
        self._delete(partial)
        partial.mkdir(parents=True)
        try:
            write_files(partial)
            (partial / _STATE).write_text(json.dumps({"format_version": CHECKPOINT_FORMAT, **state}, indent=1))
            checksums = {path.relative_to(partial).as_posix(): _checksum(path) for path in files_in(partial)}
            (partial / _CHECKSUMS).write_text(json.dumps(checksums))
            flush(partial)
            self._delete(folder)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self.kept = [*self.kept, folder][-self.limit :]
        for old in set(_list_checkpoints(self.parent)) - set(self.kept):
            self._delete(old)
        return folder

    def _delete(self, folder: Path) -> None:
        """Rename a folder before deleting it, so that a kill leaves no half of a checkpoint behind."""
        trash = self.parent / ".discarded"
        shutil.rmtree(trash, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(trash))


def _list_checkpoints(parent: Path) -> list[Path]:
    return sorted((path for path in parent.glob("step-*") if _FOLDER_NAME.fullmatch(path.name)), key=_step_of)


def _step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            total = zlib.crc32(chunk, total)
    return total
