"""Reads the lines of a user's file, whatever its compression and encoding."""

import io
from collections.abc import Iterator

from ...errors import TercetError
from .compression import READ_ERRORS, open_binary
from .decoding import decode_lines
from .foreign import refuse_foreign_format
from .source import Source


def read_lines(source: Source, keep_ends: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. A skipped line is yielded as empty, so that aligned files stay aligned.

    Only a line feed ends a line, with or without a carriage return before it. So U+2028 or a stray carriage return
    cannot shift one of two aligned files against the other. The exception is a file without any line feed.
    """
    line_end = "\n" if keep_ends else ""
    number = 0
    try:
        with open_binary(source) as stream:
            refuse_foreign_format(source, stream.peek(512))
            for number, line in enumerate(_split_old_mac_lines(decode_lines(source, stream)), start=1):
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
    except READ_ERRORS as error:
        if getattr(error, "errno", None):
            raise TercetError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from error
        damaged = TercetError(f"{source}: the archive is damaged or cut off after line {number}.")
        source.raise_or_skip(damaged, "ends of damaged archives")
        source.cut_off = True


def _split_old_mac_lines(lines: Iterator[str]) -> Iterator[str]:
    """Split a file that has no line feed at its carriage returns."""
    if first := next(lines, ""):
        yield from [first] if first.endswith("\n") else io.StringIO(first, newline=None)
        yield from lines
