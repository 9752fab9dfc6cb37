"""Writes files without harm to what is there already, and explains a write that fails."""

import errno
import filecmp
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import TercetError
from ..utils.logging import logger

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CURES = {
    **dict.fromkeys(DISK_FULL, "Free some space, or write to another disk."),
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Check the permissions, and close any program that has it open."),
    **dict.fromkeys((errno.EROFS, errno.EIO), "Check the disk, or write to another one."),
}


class WriteFailed(TercetError):
    """Reports that the operating system refused a write."""


@contextmanager
def writing(path: str | os.PathLike[str], only: Collection[int] = ()) -> Iterator[None]:
    """Turn a failed write into a `TercetError` that names `path`, the cause and the cure.

    Around code that also reads, `only` lists the error numbers that can come from nothing but a write.
    """
    try:
        yield
    except (TercetError, ConnectionError):
        raise
    except Exception as error:
        # Libraries in Rust or C++ raise their own types, and give the system's error only as text.
        named = (number for number in _CURES if os.strerror(number) in str(error))
        number = getattr(error, "errno", None) or next(named, None)
        if not isinstance(number, int) or (only and number not in only):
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


@contextmanager
def replacing_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Write a file that the user named, as `replacing_file` does, and keep an earlier one as NAME.backup.EXT.

    An earlier file that is empty, or equal to the new one, needs no backup.
    """
    old = Path(os.path.realpath(path))
    backup = None
    try:
        with replacing_file(path) as new:
            yield new
            if old.is_file() and old.stat().st_size and not filecmp.cmp(old, new, shallow=False):
                twin = _twin(old, new.with_name(f"old{new.suffix}~"))
                backup = backup_path(old)
                twin.rename(backup)
    except BaseException:
        with suppress(OSError):
            # Ctrl-C may come just after the new file is in place. The backup is then the only copy.
            if backup and filecmp.cmp(old, backup, shallow=False):
                backup.unlink()
        raise
    if backup:
        logger.warning(f"The earlier {path} is kept as {backup if os.path.islink(path) else backup.name}.")


def _twin(file: Path, twin: Path) -> Path:
    """Give a file a second name, which takes no time or space. Where the disk cannot do that, copy the file."""
    try:
        os.link(file, twin)
    except OSError:
        shutil.copy2(file, twin)
        flush(twin.parent)
    return twin


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    """Write each text to the file of its name, as UTF-8 and with its line ends unchanged."""
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())


def backup_path(path: Path) -> Path:
    """Return a free path beside `path`: `errors.backup.csv` for `errors.csv`, and then `errors.backup2.csv`."""
    candidates = (path.with_stem(f"{path.stem}.backup{number if number > 1 else ''}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def list_files(folder: Path) -> list[str]:
    """Return the files in `folder` and its subfolders, as relative paths with forward slashes."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            total = zlib.crc32(chunk, total)
    return total


def flush(folder: Path) -> None:
    """Write a folder's files to the disk, so that a power cut after a rename cannot leave them empty."""
    for path in (*folder.rglob("*"), folder):
        if os.name == "posix" or path.is_file():  # Windows cannot open a folder
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
