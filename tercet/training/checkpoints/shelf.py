"""Checkpoints on disk. Each is a model folder with more in it, and appears whole or not at all."""

import json
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...errors import TercetError
from ...utils.files import flush
from ...utils.logging import logger

CHECKPOINT_FORMAT = 1
_STATE, _SUMS = "state.json", "checksums.json"
_NAME = re.compile(r"step-(\d+)")


class Damaged(TercetError):
    pass


@dataclass
class Checkpoint:
    folder: Path
    state: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            sums = dict(json.loads((folder / _SUMS).read_bytes()))
            wrong = [name for name in (_STATE, *sums) if sums.get(name) != _checksum(folder / name)]
        except (OSError, ValueError, TypeError) as error:
            lacking = Path(getattr(error, "filename", None) or _SUMS).name
            raise Damaged(f"The checkpoint {folder} is damaged: {lacking} cannot be read.") from error
        if wrong:
            raise Damaged(f"The checkpoint {folder} is damaged: {wrong[0]} is not as it was written.")
        state = json.loads((folder / _STATE).read_bytes())
        if state["format_version"] > CHECKPOINT_FORMAT:
            raise TercetError(
                f"The checkpoint {folder} has format_version {state['format_version']}, and this tercet reads up to "
                f"{CHECKPOINT_FORMAT}. Upgrade tercet."
            )
        return cls(folder, state)

    def is_of(self, output_dir: str) -> bool:
        return self.folder.parent.resolve() == Path(output_dir, "checkpoints").resolve()


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total


def _in_order(parent: Path) -> list[Path]:
    return sorted((path for path in parent.glob("step-*") if _NAME.fullmatch(path.name)), key=_step)


def _step(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))


def find_checkpoint(name: str, output_dir: str) -> Checkpoint | None:
    """`latest`, a run's folder or one checkpoint. If that is damaged, the one before it. None if there is none yet."""
    path = Path(output_dir if name == "latest" else name)
    if _NAME.fullmatch(path.name) or (path / _STATE).exists():
        beside = _in_order(path.parent) if _NAME.fullmatch(path.name) else []
        candidates = [*(other for other in beside if _step(other) < _step(path)), path] if path.is_dir() else []
    else:
        candidates = _in_order(path / "checkpoints") or _in_order(path)
    for folder in reversed(candidates):
        try:
            return Checkpoint.open(folder)
        except Damaged as damage:
            if folder == candidates[0]:
                raise TercetError(f"{damage} There is none before it.") from damage
            logger.info(f"{damage} The one before it is used.")
    if name != "latest":
        raise TercetError(f"There is no checkpoint in {name}.")
    return None


class Shelf:
    """The checkpoints of one run. Any others in its folder go once it has written one of its own."""

    def __init__(self, output_dir: str, limit: int, resumed: Checkpoint | None) -> None:
        self.parent, self.limit = Path(output_dir, "checkpoints"), limit
        self.own: list[Path] = []
        if resumed and resumed.is_of(output_dir):
            self.own = [path for path in _in_order(self.parent) if _step(path) <= resumed.state["step"]["number"]]

    def add(self, step: int, state: dict[str, Any], write: Callable[[Path], None]) -> Path:
        folder, partial = self.parent / f"step-{step:08}", self.parent / ".partial"
        self._discard(partial)
        partial.mkdir(parents=True)
        try:
            write(partial)
            (partial / _STATE).write_text(json.dumps({"format_version": CHECKPOINT_FORMAT, **state}, indent=1))
            sums = {path.name: _checksum(path) for path in partial.iterdir()}
            (partial / _SUMS).write_text(json.dumps(sums))
            flush(partial)
            self._discard(folder)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self.own = [*self.own, folder][-self.limit :]
        for path in set(_in_order(self.parent)) - set(self.own):
            self._discard(path)
        return folder

    def _discard(self, folder: Path) -> None:
        """By way of another name, so that a kill leaves no half of a checkpoint behind."""
        shutil.rmtree(waste := self.parent / ".discarded", ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(waste))
