"""Opens a file or standard input as bytes, and decompresses gzip, bzip2, xz and zstd."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .source import STANDARD_INPUT, Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    try:
        from backports import zstd
    except ImportError:  # a checkout that was not installed
        zstd = None  # type: ignore[assignment]

_LIBRARIES_BY_FIRST_BYTES: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip,
    rb"BZh[1-9](1AY|\x17rE)": bz2,
    rb"\xfd7zXZ": lzma,
    rb"\(\xb5/\xfd": zstd,
}
_HEAD_BYTES = 2**16
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, *([zstd.ZstdError] if zstd else []))


@contextmanager
def open_binary(source: Source) -> Iterator[Any]:
    """Open the source as a stream of bytes with `peek`. The first bytes show the compression, whatever the name."""
    with ExitStack() as opened:
        is_file = source.name != STANDARD_INPUT
        stream: Any = opened.enter_context(open(source.name, "rb")) if is_file else sys.stdin.buffer
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        first_bytes = stream.peek(8)
        for pattern, library in _LIBRARIES_BY_FIRST_BYTES.items():
            if library and re.match(pattern, first_bytes):
                stream = opened.enter_context(library.open(stream))
        yield stream


def first_bytes(source: Source) -> bytes:
    """Return the first 64 kB after decompression. A pipe gives none, since it can be read only once."""
    if source.name == STANDARD_INPUT or not os.path.isfile(source.name):
        return b""
    try:
        with open_binary(source) as stream:
            return bytes(stream.read(_HEAD_BYTES))
    except READ_ERRORS:  # the reader reports the damage, with its place
        return b""
