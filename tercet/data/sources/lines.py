"""Reads the lines of a user's file or of standard input, whatever the compression and the encoding.

chardet detects the encoding, unless the user has named it. A file that is not text is refused with its format's name.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from ...errors import TercetError
from .source import STANDARD_INPUT, Source, file_extension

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
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, *([zstd.ZstdError] if zstd else []))

_AS_TEXT = "Save its text as .txt or .csv."
_UNPACK = "Unpack it, and give the folder."
# For each pattern of first bytes: what the file is, and the cure.
_SIGNATURES = {
    rb"%PDF-\d": ("a PDF", "Extract its text, for example with pdftotext."),
    rb"PK\x03\x04": ("a ZIP archive or an Office document", f"{_UNPACK} A workbook's name must end in .xlsx or .ods."),
    rb"\xd0\xcf\x11\xe0": ("an old Office document", f"{_AS_TEXT} A workbook's name must end in .xls."),
    rb"\{\\rtf": ("RTF", _AS_TEXT),
    rb"Rar!\x1a|7z\xbc\xaf|.{257}ustar[\0 ]": ("an archive of files", _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", "Give a file of text."),
    rb"SQLite format 3\0": ("an SQLite database", "Export a table as CSV."),
    rb"PAR1\x15": ("Parquet", "Its name must end in .parquet."),
    rb"\x80[\x04\x05]\x95|\x93NUMPY": ("a binary file of Python's", "Save its data as CSV or JSON Lines."),
}
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml |!doctype html|html[ >])", re.IGNORECASE)

MAX_LINE_BYTES = 100 * 2**20  # the training set of SQuAD 2.0 is one line of 42 MB

_ASCII = bytes(range(128))
# chardet gets the text up to this many bytes outside ASCII. The sample is small because one broken byte in it rules
# out the true encoding, while a broken byte in a later line is reported with that line.
_SAMPLE_BYTES = 128
_SAMPLE = re.compile(rb"([\0-\x7f]*+[\x80-\xff]){%d}\S*|.*" % _SAMPLE_BYTES, re.DOTALL)
_MIN_CONFIDENCE = 0.005  # chardet names an encoding even for broken text
# chardet takes English with Chinese labels for plain English, in which no word consists of such bytes.
_NO_ENGLISH_WORD = re.compile(rb"[\xa1-\xff]{4}|\B[\xb0-\xff][\xa1-\xff]\B")
_SEARCH_BYTES = 2**22  # how far the search for lines outside ASCII goes


def read_lines(source: Source, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. A skipped line is yielded as empty, so that aligned files stay aligned.

    Only a line feed ends a line, with or without a carriage return before it. So U+2028 or a stray carriage return
    cannot shift one of two aligned files against the other. The exception is a file without any line feed.
    """
    line_end = "\n" if keep_ends else ""
    number = 0
    try:
        with _open_binary(source) as stream:
            refuse_foreign_format(source, stream.peek(512))
            for number, line in enumerate(_split_old_mac_lines(_decode_lines(source, stream)), start=1):
                if "\0" in line:
                    has_nul = TercetError(
                        f"{source}, line {number}: a NUL byte is not text. "
                        "For UTF-16 without a byte order mark, pass --encoding utf-16-le."
                    )
                    source.raise_or_skip(has_nul, "lines with a NUL")
                    line = "\n"
                if line[-1:] == "\n":
                    line = line[:-1].removesuffix("\r") + line_end
                yield number, line
    except UnicodeError as error:
        raise TercetError(f"{source}, after line {number}: this is not {source.encoding or 'UTF-16'}.") from error
    except _READ_ERRORS as error:
        if getattr(error, "errno", None):
            raise TercetError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from error
        damaged = TercetError(f"{source}: the archive is damaged or cut off after line {number}.")
        source.raise_or_skip(damaged, "ends of damaged archives")
        source.cut_off = True


@contextmanager
def _open_binary(source: Source) -> Iterator[Any]:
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


def read_bytes(source: Source, count: int) -> bytes:
    """Return up to `count` bytes from the start of the source, after decompression."""
    try:
        with _open_binary(source) as stream:
            return bytes(stream.read(count))
    except _READ_ERRORS as error:
        raise TercetError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def first_bytes(source: Source) -> bytes:
    """Return the first 64 kB after decompression. A pipe gives none, since it can be read only once."""
    if source.name == STANDARD_INPUT or not os.path.isfile(source.name):
        return b""
    try:
        return read_bytes(source, _HEAD_BYTES)
    except TercetError:  # the reader reports the damage, with its place
        return b""


def refuse_foreign_format(source: Source, head: bytes) -> None:
    """Raise an error if the first bytes show a format that cannot be read as lines."""
    for signature, (name, cure) in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise TercetError(f"{source} is {name}, and cannot be read as text. {cure}")
    if file_extension(source.name) != ".txt" and (markup := _MARKUP.match(head)):
        name = "XML" if b"xml" in markup[2].lower() else "HTML"
        raise TercetError(
            f"{source} is {name}, which tercet does not read. {_AS_TEXT} To learn the markup too, name it .txt."
        )


def _decode_lines(source: Source, stream: Any) -> Iterator[str]:
    """Yield the lines with their ends. Each line is decoded alone, so that an error can name the line."""
    encoding = _read_byte_order_mark(stream) or source.encoding
    if encoding and b"\0" in "\n".encode(encoding):  # as in UTF-16, whose bytes cannot be split into lines
        source.say(f"the encoding is {encoding.upper()}")
        yield from _split_lines(source, io.TextIOWrapper(stream, encoding=encoding, newline="\n"))
        return

    lines = _split_lines(source, stream)
    first_number = 1
    if encoding is None:
        for line in lines:
            if not line.isascii():
                search_bytes = _SEARCH_BYTES if stream.seekable() else 0  # a typed line is answered at once
                head = _read_head(line, lines, search_bytes)
                encoding = detect_encoding(head, source, first_number)
                lines = chain(head, lines)
                break
            first_number += 1
            yield line.decode()  # ASCII reads the same in every encoding that is left
    encoding = encoding or "utf-8"
    name = encoding.upper()
    if encoding != "utf-8" or source.name != STANDARD_INPUT:
        source.say(f"the encoding is {name}")
    for number, line in enumerate(lines, start=first_number):
        try:
            yield line.decode(encoding)
        except UnicodeError:
            error = TercetError(f"{source}, line {number}: this is not {name}. Name the encoding with --encoding.")
            source.raise_or_skip(error, "lines in another encoding")
            yield "\n"


def detect_encoding(lines: list[bytes], source: Source, first_number: int) -> str:
    """Return the encoding that chardet finds in these lines. Raises an error if chardet finds none."""
    import chardet

    sample = _SAMPLE.match(b"".join(line for line in lines if not line.isascii()))
    assert sample
    found = chardet.detect(
        sample[0],
        max_bytes=MAX_LINE_BYTES,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )
    would_garble = found["encoding"] != "utf-8" and found["language"] == "en" and _NO_ENGLISH_WORD.search(sample[0])
    if not found["encoding"] or found["confidence"] < _MIN_CONFIDENCE or would_garble:
        broken = next((index for index, line in enumerate(lines) if line.decode(errors="ignore").encode() != line), 0)
        raise TercetError(
            f"{source}, line {first_number + broken}: this is not UTF-8. The encoding cannot be detected, or a "
            "character is broken. Name the encoding with --encoding, such as utf-8, gb18030, big5, cp1252 or utf-16-le."
        )
    # chardet names Big5 by its Hong Kong variant, which reads some punctuation of Windows' variant differently.
    return "cp950" if found["encoding"] == "big5hkscs" else found["encoding"]


def _read_byte_order_mark(stream: Any) -> str | None:
    """Return the encoding that the stream declares. A byte order mark counts for more than --encoding."""
    start = stream.peek(4)
    if start.startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
        return "utf-8"
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


def _read_head(first: bytes, lines: Iterator[bytes], search_bytes: int) -> list[bytes]:
    """Return `first` and as many of the next lines as chardet's sample needs."""
    head = [first]
    found = len(first.translate(None, _ASCII))
    while found < _SAMPLE_BYTES and search_bytes > 0 and (line := next(lines, b"")):
        head.append(line)
        found += len(line.translate(None, _ASCII))
        search_bytes -= len(line)
    return head


def _split_lines(source: Source, stream: IO[Any]) -> Iterator[Any]:
    number = 0
    while line := stream.readline(MAX_LINE_BYTES + 1):
        number += 1
        if len(line) > MAX_LINE_BYTES:
            raise TercetError(f"{source}, line {number} is longer than the limit of {MAX_LINE_BYTES // 2**20} MB.")
        yield line


def _split_old_mac_lines(lines: Iterator[str]) -> Iterator[str]:
    """Split a file that has no line feed at its carriage returns."""
    if first := next(lines, ""):
        yield from [first] if first.endswith("\n") else io.StringIO(first, newline=None)
        yield from lines
