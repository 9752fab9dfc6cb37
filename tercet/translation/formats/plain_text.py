"""Translates plain text line by line. Indentation, empty lines and line ends stay."""

import re

from ..segments import Segment, TranslateSegments

_LINE_END = re.compile(r"\r*\n")


def translate_text(text: str, translate: TranslateSegments) -> str:
    # As in training data, a carriage return alone ends a line only in a file without any line feed.
    line_end = "\n" if "\n" in text else "\r"
    lines = text.split(line_end)
    filled = [index for index, line in enumerate(lines) if line.strip()]
    segments = [Segment(f"line {index + 1}", (lines[index].strip(),)) for index in filled]
    for index, pieces in zip(filled, translate(segments), strict=True):
        translation = _LINE_END.sub(" ", "".join(piece for piece in pieces if isinstance(piece, str)))
        lines[index] = lines[index].replace(lines[index].strip(), translation, 1)
    return line_end.join(lines)
