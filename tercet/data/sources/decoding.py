"""Decodes a stream of bytes into lines. chardet detects the encoding, unless the user has named it."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from ...errors import TercetError
from ...utils.iteration import chunks
from .compression import READ_ERRORS
from .source import STANDARD_INPUT, Source

MAX_LINE_BYTES = 100 * 2**20  # the training set of SQuAD 2.0 is one line of 42 MB

_NAMES = {"utf-8": "UTF-8", "gb18030": "GBK or GB18030", "cp950": "Big5", "cp1252": "Windows-1252"}
_OTHER_LATIN_ENCODINGS = ("cp1250", "cp1254", "cp1257", "cp1258")  # chardet takes short Windows-1252 text for them
_SAMPLE_BYTES = 2**14  # chardet is given about this many bytes, from lines that are not ASCII
_SEARCH_BYTES = 2**22  # how far the search for such lines goes
_MAX_PHRASES = 2000
_SAMPLE_PARTS = 9
_MIN_PART_BYTES = 32  # chardet is often wrong about a single character
_PHRASE = re.compile(rb"[^\n]{1,200}[^\s,]*\n?")  # a line, or about 200 bytes of a long line


def decode_lines(source: Source, stream: Any) -> Iterator[str]:
    """Yield the lines with their ends. Each line is decoded alone, so that an error can name the line."""
    encoding = source.encoding
    if not (first_bytes := stream.peek(4)[:4]).isascii():  # a byte order mark counts for more than --encoding
        marked, _ = _detect(first_bytes)
        if marked == "utf-8-sig":
            encoding = "utf-8"
            stream.read(3)
        elif marked in ("utf-16", "utf-32"):
            encoding = marked
    if encoding and _is_wide(encoding):
        source.say(f"the encoding is {encoding.upper()}")
        yield from _split_lines(source, io.TextIOWrapper(stream, encoding=encoding, newline="\n"))
        return

    lines = _split_lines(source, stream)
    first_number = 1
    if encoding is None:
        # From a pipe or a terminal, only the bytes that have arrived are sampled. So a typed line is answered at once.
        is_pipe = not stream.seekable()
        search_bytes = len(stream.peek(1)) if is_pipe else _SEARCH_BYTES
        for line in lines:
            if not line.isascii():
                sample, lines = _take_sample(chain([line], lines), search_bytes)
                encoding = _choose_encoding(sample, f"{source}, line {first_number}")
                break
            first_number += 1
            yield line.decode()  # ASCII reads the same in every encoding that is left
            if is_pipe and not (search_bytes := len(stream.peek(1))):
                return
    encoding = encoding or "utf-8"
    name = _NAMES.get(encoding, encoding)
    if encoding != "utf-8" or source.name != STANDARD_INPUT:
        source.say(f"the encoding is {name}")
    for number, line in enumerate(lines, start=first_number):
        try:
            yield line.decode(encoding)
        except UnicodeError:
            error = TercetError(f"{source}, line {number}: this is not {name}. Name the encoding with --encoding.")
            source.raise_or_skip(error, "lines in another encoding")
            yield "\n"


def _detect(data: bytes) -> tuple[str | None, float]:
    """Return chardet's encoding for the bytes, and its confidence."""
    import chardet

    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_OTHER_LATIN_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )
    # chardet names Big5 by its Hong Kong variant, which reads some punctuation of Windows' variant differently.
    return "cp950" if found["encoding"] == "big5hkscs" else found["encoding"], found["confidence"]


def _choose_encoding(sample: bytes, location: str) -> str:
    """Return UTF-8 if most lines are valid UTF-8, and else the encoding that chardet finds in most parts.

    The parts are judged separately because one broken byte makes chardet rule out the true encoding. The whole file
    would then be read as wrong characters, and the broken line would not be reported.
    """
    phrases = [phrase for phrase in _PHRASE.findall(sample) if not phrase.isascii()][:_MAX_PHRASES]
    if sum(map(_is_utf8, phrases)) > len(phrases) / 2:
        return "utf-8"
    votes: dict[str, list[float]] = defaultdict(list)
    part_count = min(_SAMPLE_PARTS, 1 + len(sample) // _MIN_PART_BYTES)
    for part in chunks(phrases, math.ceil(len(phrases) / part_count)):
        encoding, confidence = _detect(b"".join(part))
        if encoding and not _is_wide(encoding):
            votes[encoding].append(confidence)
    if not votes:
        raise TercetError(
            f"{location}: this is not UTF-8, and the encoding cannot be detected. "
            "Name it with --encoding, such as gb18030, big5, cp1252 or utf-16-le."
        )
    return max(votes, key=lambda encoding: (len(votes[encoding]), sum(votes[encoding])))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _is_wide(encoding: str) -> bool:
    """Return whether a line feed takes several bytes, as in UTF-16. Such bytes cannot be split into lines."""
    return b"\0" in "\n".encode(encoding)


def _split_lines(source: Source, stream: IO[Any]) -> Iterator[Any]:
    number = 0
    while line := stream.readline(MAX_LINE_BYTES + 1):
        number += 1
        if len(line) > MAX_LINE_BYTES:
            raise TercetError(f"{source}, line {number} is longer than the limit of {MAX_LINE_BYTES // 2**20} MB.")
        yield line


def _take_sample(lines: Iterator[bytes], search_bytes: int) -> tuple[bytes, Iterator[bytes]]:
    """Return the first lines that are not ASCII, joined, and then all the lines again."""
    taken: list[bytes] = []
    sample = bytearray()
    try:
        for line in lines:
            taken.append(line)
            search_bytes -= len(line)
            if not line.isascii():
                sample += line
            if len(sample) >= _SAMPLE_BYTES or search_bytes <= 0:
                break
    except READ_ERRORS as error:
        lines = _raise_when_read(error)  # the lines before the damage can still be used
    return bytes(sample), chain(taken, lines)


def _raise_when_read(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error
