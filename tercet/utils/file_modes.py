"""Gives saved files the permissions that the user's umask asks for, and explains a file that may not be read.

safetensors writes through a temporary file, which only its owner can read, and reports an unreadable file as missing.
"""

import errno
import stat
import uuid
from collections.abc import Iterable
from pathlib import Path

from ..errors import TercetError

_HAS_NO_MODES = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # how FAT and some network disks refuse a chmod


def follow_umask(folder: Path, files: Iterable[Path] | None = None) -> None:
    """Give `files` the mode that a new file in `folder` gets. Default: all files in `folder` and its subfolders."""
    # `os.umask` can read the mask only by changing it, which would affect the files of other threads.
    probe = folder / f".mode-{uuid.uuid4().hex}"
    try:
        probe.touch(exist_ok=False)
        mode = stat.S_IMODE(probe.stat().st_mode)
    finally:
        probe.unlink(missing_ok=True)
    for path in folder.rglob("*") if files is None else files:
        found = path.lstat().st_mode
        if stat.S_ISREG(found) and stat.S_IMODE(found) != mode:
            try:
                path.chmod(mode)
            except OSError as error:
                if error.errno not in _HAS_NO_MODES:
                    raise


def is_readable_file(path: Path) -> bool:
    """Return whether `path` is a file. Raises an error for a file that this user may not read."""
    try:
        if not path.is_file():
            return False
        path.open("rb").close()
    except PermissionError as error:
        raise not_permitted(path) from error
    return True


def not_permitted(path: Path) -> TercetError:
    return TercetError(
        f"Cannot read {path}: permission denied. Its owner can allow that with: chmod -R a+rX {path.parent}"
    )
