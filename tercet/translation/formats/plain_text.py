"""Translates plain text line by line. Indentation, empty lines and line ends stay."""

import re

from ...data.sources.lines import refuse_foreign_format
from ..segments import Segment
from .job import Job
from .passages import limit_length, limit_pieces
from .text_files import MAX_LINES, read_document, read_text_file

_LINE_END = re.compile(r"(?<!\r)\r*\n")


def translate_file(job: Job) -> bytes:
    content = read_document(job.source)
    refuse_foreign_format(job.source, content[:512])
    file = read_text_file(job.source, content=content)
    limit_pieces(file.text, "\n", "lines", MAX_LINES)
    # As in training data, a carriage return alone ends a line only in a file without any line feed.
    line_end = "\n" if "\n" in file.text else "\r"
    lines = file.text.split(line_end)
    filled = [index for index, line in enumerate(lines) if line.strip()]
    segments = [Segment(f"line {index + 1}", [lines[index].strip()], []) for index in filled]
    for segment in segments:
        limit_length(len(segment.texts[0]), segment.location)
    for index, (translation,) in zip(filled, job.translate(segments), strict=True):
        lines[index] = lines[index].replace(lines[index].strip(), _LINE_END.sub(" ", translation), 1)
    return file.encode(line_end.join(lines))
