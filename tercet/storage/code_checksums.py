"""Notices edits to the code in a model's folder. The last line of `tercet_portable.py` holds each file's checksum.

A folder of an earlier release has no such line, and so never counts as edited.
"""

import json
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path

ENTRY = "tercet_portable.py"
_MARK = "# Checksums, by which tercet notices edits: "


def record_checksums(folder: Path, names: Iterable[str]) -> None:
    """Add the checksums of these files, which have just been written, to the folder's entry file."""
    checksums = {name: _checksum(folder / name) for name in sorted(names)}
    (folder / ENTRY).write_text(f"{_text(folder / ENTRY)}{_MARK}{json.dumps(checksums)}\n", "utf-8")


def recorded_checksums(entry: Path) -> dict[str, int]:
    try:
        return dict(json.loads(_text(entry).partition(_MARK)[2].partition("\n")[0]))
    except (OSError, ValueError, TypeError):
        return {}


def edited_code(folder: Path) -> list[str]:
    """Return the names of the files of code that differ from what was saved."""
    recorded = recorded_checksums(folder / ENTRY)
    paths = (path for path in sorted(folder.glob("tercet_*.py")) if path.name in recorded and path.is_file())
    return [path.name for path in paths if _checksum(path) != recorded[path.name]]


def warn_of_edited_code(folder: str | Path, part_files: dict[str, str] | None) -> None:
    """Say that the installed classes ignore a folder's edits. A user's own parts have no installed form."""
    if edited := [name for name in edited_code(Path(folder)) if name not in (part_files or {}).values()]:
        warnings.warn(
            f"The code in {folder} was edited ({', '.join(edited)}), but tercet's installed classes are used in its "
            "place. To run the edit, load the folder with trust_remote_code=True in a program that does not import "
            "tercet. Or move the edit into a subclass.",
            stacklevel=1,
        )


def _checksum(path: Path) -> int:
    lines = _text(path).splitlines()  # git may change the ends of lines
    return zlib.crc32("\n".join(line for line in lines if not line.startswith(_MARK)).encode())


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")
