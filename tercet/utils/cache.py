"""The cache of what can be made again. An entry is a folder, named by a hash of all that its content depends on."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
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
    """Return the folder of the entry for `key`. If it is missing or damaged, `build` fills it first.

    An entry appears whole or not at all, and other runs wait for one that is being built.
    """
    entry = cache_folder() / f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}"
    partial = entry.with_suffix(".partial")
    lock = FileLock(entry.with_suffix(".lock"))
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


def list_cache() -> list[dict[str, Any]]:
    """List the cached corpora, tokenizers and converted models. Other files in the cache's folder are left out.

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
    """Delete every entry of the cache that no run is writing. A run that is reading an entry keeps its data.

    Returns:
        The entries that were deleted, as `list_cache` describes them.

    Example:
        tercet.clear_cache()
    """
    deleted = []
    for entry in list_cache():
        try:
            with FileLock(entry["path"].with_suffix(".lock"), timeout=0):
                shutil.rmtree(entry["path"])
        except Timeout:
            logger.info(f"{entry['path'].name} stays, since a run is writing it.")
        else:
            deleted.append(entry)
    return deleted
