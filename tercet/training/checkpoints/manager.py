"""Finds, checks, writes and prunes checkpoints. Each is a model folder with more in it, and is whole or absent."""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...errors import TercetError
from ...hub.download import TRAINED_WEIGHTS
from ...storage.files import backup_path, checksum, flush, list_files, writing
from ...storage.own_files import own_files
from ...utils.file_modes import follow_umask, not_permitted
from ...utils.logging import logger
from .migrate import migrate
from .records import LOGS, copy_records

CHECKPOINT_FORMAT = 1
_STATE = "state.json"
_CHECKSUMS = "checksums.json"
_WEIGHTS = ("model.safetensors", TRAINED_WEIGHTS, "best.safetensors")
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
            changed = [name for name in (_STATE, *checksums) if checksums.get(name) != checksum(folder / name)]
        except PermissionError as error:  # it is whole, and must not give way to an older one
            raise not_permitted(Path(error.filename)) from error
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
        return cls(folder, migrate(state))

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
        self.output_dir = output_dir
        self.parent = Path(output_dir, "checkpoints")
        self.limit = limit
        self.kept: list[Path] = []
        if resumed and resumed.belongs_to(output_dir):
            self.kept = [folder for folder in _list_checkpoints(self.parent) if _step_of(folder) <= resumed.step]

    def save(self, step: int, state: dict[str, Any], write_files: Callable[[Path], None]) -> Path:
        """Write a checkpoint under a temporary name, and rename it when it is whole. Returns its folder."""
        folder = self.parent / f"step-{step:08}"
        partial = self.parent / ".partial"
        with writing(self.parent):
            shutil.rmtree(partial, ignore_errors=True)
            try:
                partial.mkdir(parents=True)
                write_files(partial)
                copy_records(self.output_dir, partial, LOGS)
                self._share_weights(partial)
                (partial / _STATE).write_text(json.dumps({"format_version": CHECKPOINT_FORMAT, **state}, indent=1))
                checksums = {name: checksum(partial / name) for name in list_files(partial)}
                (partial / _CHECKSUMS).write_text(json.dumps(checksums))
                follow_umask(partial)
                flush(partial)
                self._delete(folder)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            self.kept = [*self.kept, folder][-self.limit :]
            for old in set(_list_checkpoints(self.parent)) - set(self.kept):
                self._delete(old)
        return folder

    def _share_weights(self, folder: Path) -> None:
        """Make the best weights a hard link to the checkpoint before, if that has the same file.

        The delivered model is never linked: users change it, and a link would change a checkpoint with it.
        """
        best = folder / "best.safetensors"
        link = folder / ".link"
        for earlier in (previous / name for previous in self.kept[-1:] for name in _WEIGHTS):
            with suppress(OSError):  # one of the files is absent, or the file system has no links
                if filecmp.cmp(earlier, best, shallow=False):
                    os.link(earlier, link)
                    link.replace(best)
                    return
        link.unlink(missing_ok=True)

    def _delete(self, folder: Path) -> None:
        """Delete a checkpoint, but not the files that a user has put into it.

        It is renamed first, so that a kill leaves no half of a checkpoint behind.
        """
        trash = self.parent / ".discarded"
        shutil.rmtree(trash, ignore_errors=True)
        if not folder.exists():
            return
        own = _own_files(folder)
        if set(list_files(folder)) <= own:
            shutil.rmtree(folder.rename(trash), ignore_errors=True)
            return
        backup = folder.rename(backup_path(folder))
        for name in own.intersection(list_files(backup)):
            (backup / name).unlink()
        logger.warning(f"Your own files in {folder} are now in {backup}.")


def size_of_checkpoints(parent: Path) -> int:
    """Return the bytes that the checkpoints in `parent` take. Files that are linked count once."""
    files = [(folder / name).stat() for folder in _list_checkpoints(parent) for name in list_files(folder)]
    return sum({file.st_ino: file.st_size for file in files}.values())


def _own_files(folder: Path) -> set[str]:
    """Return the files that were written as the checkpoint `folder`. Without their list, they go by their names."""
    try:
        return {_CHECKSUMS, *json.loads((folder / _CHECKSUMS).read_bytes())}
    except (OSError, ValueError, TypeError):
        is_checkpoint = (folder / _STATE).exists()
        tensors = ("optimizer.safetensors", "random.safetensors", *_WEIGHTS)
        return {_CHECKSUMS, _STATE, *tensors, *LOGS, *own_files(folder)} if is_checkpoint else set()


def _list_checkpoints(parent: Path) -> list[Path]:
    """List the checkpoints by step. A folder that only has such a name is another program's."""
    named = (path for path in parent.glob("step-*") if _FOLDER_NAME.fullmatch(path.name))
    return sorted((path for path in named if (path / _STATE).exists() or (path / _CHECKSUMS).exists()), key=_step_of)


def _step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))
