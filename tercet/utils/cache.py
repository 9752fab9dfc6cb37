"""Where tercet keeps what it can make again. An entry is a folder, named by all that its content depends on."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import TercetError
from .files import flush
from .logging import logger

_ENTRY = re.compile(r"[a-z0-9]+-[0-9a-f]{24}(\.partial)?")
_RECORD = "entry.json"


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tercet")
    return Path(os.environ.get("TERCET_CACHE") or default)


def cached_entry(kind: str, key: Any, about: str, build: Callable[[Path], None]) -> Path:
    """The entry for `key`, which `build` fills if need be. It appears whole or not at all, and others wait for it."""
    entry = cache_folder() / f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}"
    partial, lock = entry.with_suffix(".partial"), FileLock(entry.with_suffix(".lock"))
    try:
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds users' text
        try:
            lock.acquire(timeout=5)
        except Timeout:
            logger.info(f"Waiting for another run, which is writing {entry}")
            lock.acquire()
        try:
            if _record(entry).get("sizes") != _sizes(entry):
                for leftover in (entry, partial):
                    shutil.rmtree(leftover, ignore_errors=True)
                partial.mkdir()
                build(partial)
                (partial / _RECORD).write_text(json.dumps({"about": about, "sizes": _sizes(partial)}))
                flush(partial)
                partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            lock.release()
    except OSError as error:
        advice = "Free some space, see `tercet cache`, or set TERCET_CACHE to another folder"
        raise TercetError(f"Cannot write to the cache {entry.parent}: {error.strerror or error}. {advice}.") from error
    return entry


def _sizes(entry: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in entry.glob("*") if path.name != _RECORD}


def _record(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def entries() -> Iterator[tuple[Path, int, str]]:
    """Each with its size and what it was made from. Whatever else is in the folder is not ours."""
    for path in sorted(cache_folder().glob("*")):
        if _ENTRY.fullmatch(path.name) and path.is_dir():
            yield path, sum(_sizes(path).values()), _record(path).get("about", "unfinished")


def remove(entry: Path) -> bool:
    """Unless a run is writing it. One that has it mapped keeps its data until it ends."""
    try:
        with FileLock(entry.with_suffix(".lock"), timeout=0):
            shutil.rmtree(entry)
    except Timeout:
        return False
    return True
