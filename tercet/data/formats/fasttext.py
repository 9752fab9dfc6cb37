"""Reads the format of fastText: on each line a text, with words such as `__label__good` before or after it."""

import re
from collections.abc import Iterator

from ..cells import as_labels
from ..sources.lines import read_lines
from ..sources.source import Source
from .base import BLANK_LINE, Format, Layout, LocatedObject

LABEL_PREFIX = "__label__"
_LABEL = re.compile(rf"(?:^|(?<=[\s,])){LABEL_PREFIX}([^\s,]+)(?:\s*,)?")


def _read_labelled_lines(source: Source) -> Iterator[LocatedObject]:
    """Yield the label and the text of each line, in the order that the first line has them in."""
    is_label_first = None
    for number, line in read_lines(source):
        if is_label_first is None and line.strip():
            is_label_first = line.lstrip().startswith(LABEL_PREFIX)
        label = as_labels(_LABEL.findall(line)) or ""
        text = _LABEL.sub("", line).strip()
        fields = {"label": label, "text": text} if is_label_first else {"text": text, "label": label}
        yield f"{source}, line {number}", fields if line.strip() else BLANK_LINE


def _recognizes(head: str) -> bool:
    line = head.lstrip().partition("\n")[0]
    return bool(_LABEL.search(line)) and "\t" not in _LABEL.sub("", line).strip()


FASTTEXT = Format("fastText", (), Layout.OBJECTS, _read_labelled_lines, recognizes=_recognizes)
