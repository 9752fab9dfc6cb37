"""Where tercet keeps what it can make again."""

import os
from pathlib import Path

from ..errors import TercetError


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tercet")
    folder = Path(os.environ.get("TERCET_CACHE") or default)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TercetError(f"Cannot make the cache {folder}: {error.strerror}. Set TERCET_CACHE.") from error
    return folder
