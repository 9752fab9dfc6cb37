"""The lines of a user's file, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from ...errors import TercetError
from .encodings import NAMES, guess_encoding
from .source import STANDARD_INPUT, Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    try:
        from backports import zstd
    except ImportError:  # a checkout that was not installed
        zstd = None  # type: ignore[assignment]

LONGEST_LINE = 100 * 2**20  # bytes; the training set of SQuAD 2.0 is one line of 42 MB

_ARCHIVES: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip,
    rb"BZh[1-9](1AY|\x17rE)": bz2,
    rb"\xfd7zXZ": lzma,
    rb"\(\xb5/\xfd": zstd,
}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, *([zstd.ZstdError] if zstd else []))
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_EVIDENCE, _LOOK_AHEAD = 2**14, 2**22  # bytes of lines outside ASCII, and of all lines, from which to guess


def read_lines(source: Source, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
    """Numbered lines. One that is broken and skipped is empty, so that the lines after it keep their places.

    Only a line feed ends a line, with or without a carriage return before it. So U+2028 or a stray carriage return
    cannot shift one of two aligned files against the other. The exception is a file without any line feed.
    """
    number = 0
    try:
        with open_binary(source) as stream:
            for number, line in enumerate(_with_old_mac_ends(_decode(source, stream)), start=1):
                if "\0" in line:
                    advice = "so this is not text. For UTF-16 without a byte order mark, pass --encoding utf-16-le"
                    source.refuse(TercetError(f"{source}, line {number}: a NUL byte, {advice}."), "lines with a NUL")
                    line = "\n"
                if line[-1:] == "\n":
                    line = line[:-1].removesuffix("\r") + "\n" * keep_ends
                yield number, line
    except UnicodeError as error:
        raise TercetError(f"{source}, after line {number}: this is not {source.encoding or 'UTF-16'}.") from error
    except (*_DAMAGED, OSError) as error:
        if getattr(error, "errno", None):
            raise TercetError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from error
        damaged = TercetError(f"{source}: the archive is damaged or cut off after line {number}.")
        source.refuse(damaged, "ends of damaged archives")
        source.cut_off = True


@contextmanager
def open_binary(source: Source) -> Iterator[Any]:
    """An archive is known by its first bytes, whatever its name."""
    with ExitStack() as opened:
        stream: Any = (
            sys.stdin.buffer if source.name == STANDARD_INPUT else opened.enter_context(open(source.name, "rb"))
        )
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        library = next((library for magic, library in _ARCHIVES.items() if re.match(magic, stream.peek(8))), None)
        yield stream if library is None else opened.enter_context(library.open(stream))


def _bounded(source: Source, stream: IO[Any]) -> Iterator[Any]:
    number = 0
    while line := stream.readline(LONGEST_LINE + 1):
        number += 1
        if len(line) > LONGEST_LINE:
            raise TercetError(f"{source}, line {number} is longer than the limit of {LONGEST_LINE // 2**20} MB.")
        yield line


def _decode(source: Source, stream: Any) -> Iterator[str]:
    """Line by line where the encoding allows, so that an error names the right one."""
    start, encoding = stream.peek(4), source.encoding
    marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    if wide := marked or (encoding if encoding and b"\0" in "\n".encode(encoding) else None):
        source.say(f"the encoding is {wide.upper()}")
        yield from _bounded(source, io.TextIOWrapper(stream, encoding=wide, newline="\n"))
        return
    if start.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"
        stream.read(3)

    lines, number = _bounded(source, stream), 0
    if encoding is None:
        for line in lines:  # ASCII is the same in all of them
            if not line.isascii():
                ahead, lines = _look_ahead(source, line, lines)
                encoding = _guess(source, ahead, number + 1)
                break
            number += 1
            yield line.decode()
    encoding = encoding or "utf-8"
    if encoding != "utf-8" or source.name != STANDARD_INPUT:
        source.say(f"the encoding is {NAMES.get(encoding, encoding)}")
    for place, line in enumerate(lines, start=number + 1):
        try:
            yield line.decode(encoding)
        except UnicodeError:
            message = f"{source}, line {place}: this is not {NAMES.get(encoding, encoding)}. See --encoding."
            source.refuse(TercetError(message), "lines in another encoding")
            yield "\n"


def _look_ahead(source: Source, first: bytes, rest: Iterator[bytes]) -> tuple[list[bytes], Iterator[bytes]]:
    """Some lines, and then all of them again. Someone who types a line of UTF-8 is answered without delay."""
    ahead, evidence, size = [first], len(first), len(first)
    typed = source.name == STANDARD_INPUT and guess_encoding(ahead) == "utf-8"
    try:
        while not typed and evidence < _EVIDENCE and size < _LOOK_AHEAD and (line := next(rest, None)):
            ahead.append(line)
            evidence, size = evidence + len(line) * (not line.isascii()), size + len(line)
    except (*_DAMAGED, OSError) as error:
        rest = _raising(error)  # in its place, after the lines that were whole
    return ahead, chain(ahead, rest)


def _raising(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error


def _guess(source: Source, lines: list[bytes], number: int) -> str:
    evidence = [line for line in lines if not line.isascii()]
    if (encoding := guess_encoding(evidence)) is None:
        raise TercetError(
            f"{source}, line {number}: this is not UTF-8, and its encoding cannot be told for sure. "
            "Name it with --encoding, such as gb18030, big5 or cp1252."
        )
    return encoding


def _with_old_mac_ends(lines: Iterator[str]) -> Iterator[str]:
    """In a file without any line feed, carriage returns end the lines."""
    if first := next(lines, ""):
        yield from [first] if first.endswith("\n") else io.StringIO(first, newline=None)
        yield from lines
