"""Keeps a file of options from running Python files that its user has not agreed to."""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import TercetError
from .fields import fields_of
from .groups import ModelOptions
from .values import parse_value

_PARTS = fields_of(ModelOptions)["parts"]


def confirm_parts(sections: Iterable[Any], named: Any, options_file: str | os.PathLike[str]) -> None:
    """Refuse the `parts` in a file's `sections`, unless the user has `named` them or agrees at a terminal."""
    trusted = {Path(file).resolve() for file in _files(named)}
    written = [file for one in sections if isinstance(one, Mapping) for file in _files(one.get("parts"))]
    untrusted = [file for file in dict.fromkeys(written) if Path(file).resolve() not in trusted]
    if not untrusted:
        return
    notice = f"{options_file} names Python files to run: {', '.join(map(repr, untrusted))}."
    is_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if is_terminal and "RANK" not in os.environ:  # the processes of a launch cannot share a keyboard
        print(f"{notice} Run them? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    needed = ",".join([*_files(named), *untrusted])
    flag = f"--parts {shlex.quote(needed)}" if needed.isprintable() else "--parts"
    raise TercetError(f"{notice} Nothing was run. If you trust them, pass {flag} (in Python, parts=).")


def _files(parts: Any) -> list[str]:
    return parse_value(_PARTS, parts) if parts else []
