"""Tells the user which Python files a file of options is about to run, and asks first if someone is there to answer."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import TercetError
from ..utils.logging import logger


def confirm_parts(values: Mapping[str, Any], options_file: str | os.PathLike[str]) -> None:
    """Name the `parts` anywhere in `values`, such as in a comparison's variants. At a terminal, wait for a yes."""
    if not (files := list(dict.fromkeys(_named_parts(values, set())))):
        return
    logger.warning(f"{options_file} names Python files to run: {', '.join(map(repr, files))}.")
    is_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if is_terminal and "RANK" not in os.environ:  # the processes of a launch cannot share a keyboard
        print("Run them? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise TercetError("Nothing was run. If you trust the files, answer y, or name them with --parts.")


def _named_parts(values: Mapping[str, Any], seen: set[int]) -> Iterator[str]:
    seen.add(id(values))  # YAML can refer to itself
    for name, value in values.items():
        if name == "parts" and value:
            yield from map(str, value) if isinstance(value, list | Mapping) else [str(value)]
        elif isinstance(value, Mapping) and id(value) not in seen:
            yield from _named_parts(value, seen)
