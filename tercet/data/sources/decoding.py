"""Decodes a stream of bytes into lines. chardet detects the encoding, unless the user has named it."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from ...errors import TercetError
from .source import STANDARD_INPUT, Source

MAX_LINE_BYTES = 100 * 2**20  # the training set of SQuAD 2.0 is one line of 42 MB

_ASCII = bytes(range(128))
# chardet gets the text up to this many bytes outside ASCII. The sample is small because one broken byte in it rules
# out the true encoding, while a broken byte in a later line is reported with that line.
_SAMPLE_BYTES = 128
_SAMPLE = re.compile(rb"([\0-\x7f]*+[\x80-\xff]){%d}\S*|.*" % _SAMPLE_BYTES, re.DOTALL)
_MIN_CONFIDENCE = 0.005  # chardet names an encoding even for broken text
# chardet takes English with Chinese labels for plain English, in which no word consists of such bytes.
_NO_ENGLISH_WORD = re.compile(rb"[\xa1-\xff]{4}|\B[\xb0-\xff][\xa1-\xff]\B")
_SEARCH_BYTES = 2**22  # how far the search for such lines goes


def decode_lines(source: Source, stream: Any) -> Iterator[str]:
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
    """Return the encoding that the stream declares. It counts for more than --encoding."""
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
