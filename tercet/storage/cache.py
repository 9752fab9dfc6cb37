"""Caches what can be made again. An entry is a folder, named by a hash of all that its content depends on.

When the cache outgrows its limit, the entries that were used longest ago are deleted, except those still in use.
"""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from ..errors import TercetError
from ..utils.logging import logger
from .files import WriteFailed, flush, writing

_ENTRY = re.compile(r"[a-z0-9]+-[0-9a-f]{24}(\.partial)?")
_RECORD = "entry.json"
_DEFAULT_GIGABYTES = 10.0
_PACKAGE = Path(__file__).parents[1]
_MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".spm", ".txt")
_LARGE_BYTES = 2**25
_SETTLED_SECONDS = 3  # a file that changes again within this time may keep its time stamps
# Holds a lock for each of the entries that this process used last. One run needs fewer. A dropped lock is released.
_in_use: deque[BaseFileLock] = deque(maxlen=8)


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tercet")
    return Path(os.environ.get("TERCET_CACHE") or default)


def cache_limit() -> float:
    """Return the size in bytes to which the cache is trimmed."""
    text = os.environ.get("TERCET_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise TercetError(f"TERCET_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 10.")


def cached_entry(kind: str, key: Any, about: str, build: Callable[[Path], None]) -> Path:
    """Return the folder of the entry for `key`. If it is missing or damaged, `build` fills it first.

    An entry appears whole or not at all, and other runs wait for one that is being built.
    """
    entry = cache_folder() / f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}"
    partial = entry.with_suffix(".partial")
    lock = FileLock(entry.with_suffix(".lock"))
    limit = cache_limit()
    try:
        with writing(f"the cache {entry.parent}"):
            entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds users' text
            try:
                lock.acquire(timeout=5)
            except Timeout:
                logger.info(f"Waiting for another run, which is writing {entry}")
                lock.acquire()
            try:
                if is_new := _record(entry).get("sizes") != _sizes(entry):
                    for leftover in (entry, partial):
                        shutil.rmtree(leftover, ignore_errors=True)
                    partial.mkdir()
                    build(partial)
                    (partial / _RECORD).write_text(json.dumps({"about": about, "sizes": _sizes(partial)}))
                    flush(partial)
                    partial.rename(entry)
                _mark_in_use(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
                lock.release()
    except WriteFailed as error:
        raise TercetError(f"{error} See `tercet cache`, or set TERCET_CACHE to another folder.") from error
    if is_new:
        _trim(limit)
    return entry


@cache
def hash_code(package: Path = _PACKAGE) -> str:
    """Hash every module of the package, since another release may read, tokenize or convert differently."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()


def hash_model_files(folder: Path) -> dict[str, str]:
    """Hash the files that decide what a saved model does. Those of sentence-transformers are a folder deeper."""
    hashes = {}
    for path in sorted([*folder.iterdir(), *folder.glob("*/config.json")]):
        if path.suffix in _MODEL_FILES and os.access(path, os.R_OK) and path.is_file():
            hashes[path.relative_to(folder).as_posix()] = _hash_file(path)
    return hashes


def _hash_file(path: Path) -> str:
    """Hash a file. The hash of a large one is cached, for as long as the file system reports no change to the file."""

    def digest() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    status = path.stat()
    if status.st_size < _LARGE_BYTES or time.time() - max(status.st_mtime, status.st_ctime) < _SETTLED_SECONDS:
        return digest()

    def write(folder: Path) -> None:
        (folder / "sha256").write_text(digest())

    key = path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return (cached_entry("hash", key, f"the hash of {path.name}", write) / "sha256").read_text()


def _mark_in_use(entry: Path) -> None:
    """Note the time of this use, and hold a lock that keeps the entry until the process ends or has moved on."""
    os.utime(entry)
    _count_users(entry)  # counting also clears away the locks of earlier runs
    _in_use.append(FileLock(entry.with_suffix(f".{uuid.uuid4().hex}.lock"), thread_local=False))
    _in_use[-1].acquire()


def _count_users(entry: Path) -> int:
    """Count the locks that processes hold on an entry, and delete the others. The caller has the entry's own lock."""
    users = 0
    for path in entry.parent.glob(f"{entry.name}.*.lock"):
        try:
            with FileLock(path, timeout=0):
                pass
        except Timeout:
            users += 1
        else:
            path.unlink(missing_ok=True)
    return users


def _trim(limit: float) -> None:
    """Delete entries, from the least recently used, until the cache is within `limit` bytes."""
    with suppress(FileNotFoundError):  # another run is changing the cache, and will trim it
        entries = sorted(list_cache(), key=lambda entry: entry["path"].stat().st_mtime_ns)
        size = sum(entry["bytes"] for entry in entries)
        for entry in entries:
            if size <= limit:
                break
            with suppress(OSError), FileLock(entry["path"].with_suffix(".lock"), timeout=0):
                if not _count_users(entry["path"]):
                    shutil.rmtree(entry["path"])
                    size -= entry["bytes"]


def _sizes(entry: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in entry.glob("*") if path.name != _RECORD}


def _record(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def speeds_file() -> Path:
    """Return the file that keeps this machine's measured speeds, with which runs plan a time limit."""
    return cache_folder() / "speeds.json"


def list_cache() -> list[dict[str, Any]]:
    """List the cached corpora, tokenizers, search indexes, converted models and kernels. Other files are left out.

    Returns:
        For each entry: its `path`, its size in `bytes`, and `about`, which says what it was made from.

    Example:
        sum(entry["bytes"] for entry in tercet.list_cache())
    """
    return [
        {"path": path, "bytes": sum(_sizes(path).values()), "about": _record(path).get("about", "unfinished")}
        for path in sorted(cache_folder().glob("*"))
        if _ENTRY.fullmatch(path.name) and path.is_dir()
    ]


def clear_cache() -> list[dict[str, Any]]:
    """Delete the measured speeds, and every entry of the cache that no run is writing.

    A run that is reading an entry keeps its data.

    Returns:
        The entries that were deleted, as `list_cache` describes them.

    Example:
        tercet.clear_cache()
    """
    with suppress(OSError):
        speeds_file().unlink()
    deleted = []
    for entry in list_cache():
        try:
            with FileLock(entry["path"].with_suffix(".lock"), timeout=0):
                shutil.rmtree(entry["path"])
                _count_users(entry["path"])
        except Timeout:
            logger.info(f"{entry['path'].name} stays, since a run is writing it.")
        except OSError as error:
            cure = "Check its permissions, and end any run that uses it."
            raise TercetError(f"Cannot delete {entry['path']}: {error.strerror}. {cure}") from error
        else:
            deleted.append(entry)
    return deleted
