"""Checks and locks an output folder, and replaces the result in it as a whole.

A new result is written aside, and then swapped in by renames. The renames are first noted in a journal, so a swap
that fails is undone at once, and a swap that is killed is undone by the next command that claims the folder.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import TercetError
from ..utils.file_modes import follow_umask
from ..utils.logging import logger
from .files import backup_path, checksum, flush, list_files, replacing_file, write_texts, writing
from .own_files import FILE_LIST, RUN_RECORDS, Checksums, is_inside, own_files

_LOCK = ".lock"
_SAVING = ".saving"
_NEW = f"{_SAVING}/new"
_OLD = f"{_SAVING}/old"
_JOURNAL = f"{_SAVING}/renames.json"
_LEFT_BY_A_FAILED_RUN = {*RUN_RECORDS, "runs", "checkpoints", _LOCK, FILE_LIST}

Rename = tuple[str, str]  # two paths within the folder


def check_output(folder: str | Path, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds something already."""
    existing = next(path for path in (Path(folder), *Path(folder).absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise TercetError(f"Cannot write to {folder}: {existing} is not a writable folder. Choose another folder.")
    if overwrite:
        return
    resumable = any(Path(folder).glob("checkpoints/step-*"))
    entries = {entry.name for entry in Path(folder).glob("*") if not entry.name.startswith(_SAVING)}
    if resumable or entries - _LEFT_BY_A_FAILED_RUN:
        or_resume = ", --resume_from_checkpoint latest to go on," if resumable else ""
        raise TercetError(f"{folder} is not empty. Pass --overwrite_output_dir{or_resume} or choose another folder.")


@contextmanager
def claim_folder(folder: str | Path, overwrite: bool) -> Iterator[None]:
    """Lock the output folder, so that two commands cannot write to it at once, and undo a swap that was cut off.

    The operating system releases the lock if the process is killed. A new folder that stays empty is removed again.
    """
    check_output(folder, overwrite=True)
    path = Path(folder)
    new_folders = [one for one in (path, *path.absolute().parents) if not os.path.exists(one)]
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        with writing(folder):
            path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout as error:
                message = f"Another run is writing to {folder}. Wait for it, or choose another folder."
                raise TercetError(message) from error
            _undo(path)
        check_output(folder, overwrite)
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                (path / _LOCK).unlink()
            lock.release()
        with suppress(OSError):
            for new_folder in new_folders:
                new_folder.rmdir()


@contextmanager
def replacing(
    folder: Path, *, keep: Collection[str] = (), also_own: Collection[str] = (), in_the_way: Collection[str] = ()
) -> Iterator[Path]:
    """Give an empty folder to write a result into, and then swap that for the result in the claimed `folder`.

    Of the old files, only those that tercet wrote are deleted. A file that the user wrote or changed stays, or is
    renamed if it is in the way.

    Args:
        folder: The output folder.
        keep: Files that stay as they are, even if the new result has files of these names.
        also_own: Files that the caller knows to be tercet's.
        in_the_way: Files that must not stay beside the new result, besides those that it replaces.
    """
    with _staging(folder) as new:
        yield new
        for name in keep:
            (new / name).unlink(missing_ok=True)
        own = {name: total for name, total in own_files(folder).items() if name not in keep}
        with _swapped(folder, own | dict.fromkeys(also_own), in_the_way):
            pass


@contextmanager
def replaced_on_trial(folder: Path, texts: Mapping[str, str]) -> Iterator[None]:
    """Make `texts` the result in the claimed `folder`, and bring the old result back if the block fails."""
    with _staging(folder) as new:
        write_texts(new, texts)
        with _swapped(folder, own_files(folder), ()):
            yield


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    with writing(folder):
        try:
            (folder / _NEW).mkdir(parents=True)
            yield folder / _NEW
        finally:
            _undo(folder)


@contextmanager
def _swapped(folder: Path, own: Checksums, in_the_way: Collection[str]) -> Iterator[None]:
    """Swap the staged result for the old one. The swap becomes final when the block ends without an error."""
    renames = _plan(folder, own, in_the_way)
    follow_umask(folder / _NEW)
    flush(folder / _NEW)
    with replacing_file(folder / _JOURNAL) as journal:
        journal.write_text(json.dumps(renames))
    for source, target in renames:
        _rename(folder, source, target)
    yield
    (folder / _JOURNAL).unlink()
    for source, target in renames:
        if not source.startswith(_NEW) and not target.startswith(_OLD):
            logger.warning(f"{folder / source} was your own or edited, so it is kept as {Path(target).name}.")


def _plan(folder: Path, own: Checksums, in_the_way: Collection[str]) -> list[Rename]:
    """Write the list of the new files, and return the renames that take the old files out and put the new ones in."""
    new = {name: checksum(folder / _NEW / name) for name in list_files(folder / _NEW)}
    (folder / _NEW / FILE_LIST).write_text(json.dumps(new, indent=1))

    def is_replaceable(name: str) -> bool:
        if name in own and own[name] is None:
            return True
        return (folder / name).is_file() and checksum(folder / name) in (own.get(name), new.get(name))

    def config_first(name: str) -> tuple[bool, str]:
        return name != "config.json", name

    # A folder without config.json does not load, so nobody can use half of a swap.
    renames = []
    for name in sorted({*own, *new, *in_the_way}, key=config_first):
        if os.path.lexists(folder / name):
            backup = backup_path(folder / name).relative_to(folder).as_posix()
            renames.append((name, f"{_OLD}/{name}" if is_replaceable(name) else backup))
    return renames + [(f"{_NEW}/{name}", name) for name in sorted([*new, FILE_LIST], key=config_first, reverse=True)]


def _undo(folder: Path) -> None:
    """Take back the renames of a swap that is not final, and delete what was staged. This may be cut off too."""
    journal = folder / _JOURNAL
    if journal.exists():
        for source, target in reversed(json.loads(journal.read_bytes())):
            is_done = os.path.lexists(folder / target) and not os.path.lexists(folder / source)
            if is_done and is_inside(folder, source) and is_inside(folder, target):
                _rename(folder, target, source)
        journal.unlink()
    shutil.rmtree(folder / _SAVING, ignore_errors=True)


def _rename(folder: Path, source: str, target: str) -> None:
    """Rename a file, and remove the subfolders that this leaves empty."""
    (folder / target).parent.mkdir(parents=True, exist_ok=True)
    (folder / source).rename(folder / target)
    with suppress(OSError):
        for subfolder in Path(source).parents[:-1]:
            (folder / subfolder).rmdir()
