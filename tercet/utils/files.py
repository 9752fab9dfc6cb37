"""Checks, locks and writes an output folder, without harm to what is in it."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import TercetError

LOCK = ".lock"
_LEFT_BY_A_FAILED_RUN = {"run.yaml", "log.jsonl", "replay.jsonl", "runs", "checkpoints", LOCK}
# An earlier model's files, which loading would pick up if the new model has none to replace them with.
_STALE = (
    *("generation_config.json", "chat_template.jinja", "model*.safetensors", "model.safetensors.index.json"),
    *("metrics.json", "tercet_part_*.py", "modules.json", "sentence_bert_config.json"),
)
_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, or write to another disk."),
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Check the permissions, and close any program that has it open."),
    **dict.fromkeys((errno.EROFS, errno.EIO), "Check the disk, or write to another one."),
}


class WriteFailed(TercetError):
    """Reports that the operating system refused a write."""


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failed write into a `TercetError` that names `path`, the cause and the cure."""
    try:
        yield
    except (TercetError, ConnectionError):
        raise
    except Exception as error:
        # Libraries in Rust or C++ raise their own types, and give the system's error only as text.
        named = (number for number in _CURES if os.strerror(number) in str(error))
        number = getattr(error, "errno", None) or next(named, None)
        if number is None:
            raise
        cure = _CURES.get(number, "Choose another path.")
        raise WriteFailed(f"Cannot write to {path}: {os.strerror(number).lower()}. {cure}") from error


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write, and then move that file to `path`. An earlier file stays whole until then."""
    with writing(path):
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device can only be written in place
            yield Path(path)
            return
        target = Path(path).resolve()  # a link keeps pointing to the file
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-", ignore_cleanup_errors=True) as staging:
            new = Path(staging, Path(path).name)
            yield new
            flush(Path(staging))
            if target.exists():
                shutil.copymode(target, new)
            new.replace(target)


def check_output(folder: str, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that cannot be written or that holds something already."""
    check_writable(folder)
    if not overwrite:
        check_empty(folder)


def check_writable(folder: str) -> None:
    existing = next(path for path in (Path(folder), *Path(folder).absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise TercetError(f"Cannot write to {folder}: {existing} is not a writable folder.")


def check_empty(folder: str) -> None:
    resumable = any(Path(folder).glob("checkpoints/step-*"))
    if resumable or {entry.name for entry in Path(folder).glob("*")} - _LEFT_BY_A_FAILED_RUN:
        or_resume = ", --resume_from_checkpoint latest to go on," if resumable else ""
        raise TercetError(f"{folder} is not empty. Pass --overwrite_output_dir{or_resume} or choose another folder.")


@contextmanager
def lock_output_dir(folder: str) -> Iterator[None]:
    """Lock the output folder, so that two runs cannot write to it at once.

    The operating system releases the lock if the process is killed. A new folder that stays empty is removed again.
    """
    new_folders = [path for path in (Path(folder), *Path(folder).absolute().parents) if not path.exists()]
    Path(folder).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder, LOCK), timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        message = f"Another run is writing to {folder}. Wait for it, or choose another --output_dir."
        raise TercetError(message) from error
    try:
        yield
    finally:
        with suppress(OSError):
            Path(folder, LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in new_folders:
                path.rmdir()


@contextmanager
def replacing(folder: str) -> Iterator[Path]:
    """Give a temporary folder to write a model into, and then move its files into `folder`.

    A model that was in `folder` before stays whole until the new one is complete.
    """
    is_new = not Path(folder).exists()
    Path(folder).mkdir(parents=True, exist_ok=True)
    for unfinished in Path(folder).glob(".saving-*"):  # of a run that was killed
        shutil.rmtree(unfinished, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as staging:
            yield Path(staging)
            flush(Path(staging))
            for stale in [path for pattern in _STALE for path in Path(folder).glob(pattern)]:
                if not Path(staging, stale.name).exists():
                    stale.unlink()
            for path in files_in(Path(staging)):
                target = Path(folder, path.relative_to(staging))
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
    finally:
        if is_new:
            with suppress(OSError):  # it is removed only if it has stayed empty
                Path(folder).rmdir()


def files_in(folder: Path) -> list[Path]:
    """Return the files of a folder and of its subfolders."""
    return [path for path in folder.rglob("*") if path.is_file()]


def flush(folder: Path) -> None:
    """Write a folder's files to the disk, so that a power cut after a rename cannot leave them empty."""
    paths = [*folder.rglob("*"), folder] if os.name == "posix" else files_in(folder)  # Windows cannot open a folder
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
