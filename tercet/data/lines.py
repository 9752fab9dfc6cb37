"""The lines of a user's file. Every reader starts here."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from ..errors import TercetError

STANDARD_INPUT = "-"


def extension(path: str) -> str:
    """`.tsv` for `Pairs.TSV.gz`."""
    return Path(path.lower().removesuffix(".gz")).suffix


def read_lines(path: str, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
    """Numbered lines of a file, gzipped or not: UTF-8, or UTF-16 with its byte order mark.

    Only a line feed ends a line, with or without a carriage return before it. So U+2028 or a stray carriage return
    cannot shift one of two aligned files against the other. The exception is a file without any line feed.
    """
    number = 0
    try:
        with _open(path) as stream:
            for number, line in enumerate(_with_old_mac_ends(_decode(stream)), start=1):
                _check_is_text(path, number, line)
                if line.endswith("\n"):
                    line = line[:-1].removesuffix("\r") + ("\n" if keep_ends else "")
                yield number, line
    except UnicodeError as error:
        raise TercetError(f"{path}, line {number + 1}: this is not UTF-8. Save the file as UTF-8.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TercetError(f"{path}: the archive is damaged or cut off after line {number}.") from error
    except OSError as error:
        raise TercetError(f"Cannot read {path}: {error.strerror or error}.") from error


def _open(path: str) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb")


def _decode(source: IO[bytes]) -> Iterator[str]:
    stream = source if hasattr(source, "peek") else io.BufferedReader(source)  # type: ignore[type-var]
    if stream.peek(2).startswith(b"\x1f\x8b"):  # type: ignore[attr-defined]
        stream = gzip.GzipFile(fileobj=stream)  # type: ignore[assignment]
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # type: ignore[attr-defined]
        yield from io.TextIOWrapper(stream, encoding="utf-16", newline="\n")
        return
    for index, line in enumerate(stream):  # line by line, so that an error names the right one
        yield line.decode("utf-8" if index else "utf-8-sig")


def _with_old_mac_ends(lines: Iterator[str]) -> Iterator[str]:
    """In a file without any line feed, carriage returns end the lines."""
    for index, line in enumerate(lines):
        if index == 0 and not line.endswith("\n"):
            yield from io.StringIO(line, newline=None)
        else:
            yield line


def _check_is_text(path: str, number: int, line: str) -> None:
    if "\0" in line:
        raise TercetError(f"{path}, line {number}: a NUL byte, so this is not UTF-8 text. Save the file as UTF-8.")
