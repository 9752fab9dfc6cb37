"""Finds the sentences that a translator gets one by one."""

import re
from itertools import pairwise

from .boundaries import split_sentences

try:
    from sentencex import segment
except ImportError:  # a saved folder also runs where tercet's dependencies are not installed
    segment = None  # type: ignore[assignment]

_CLOSERS = "\"'”’」』）)】》]»"
_QUOTES = _CLOSERS + "„“‘‚「『（(【《[«"
# sentencex never ends a sentence inside quotes or brackets, and a speech of many sentences would go in whole.
_WITHOUT_QUOTES = str.maketrans(dict.fromkeys(_QUOTES, " "))
_AFTER_THE_STOP = re.compile(rf"(?P<closers>[{re.escape(_QUOTES)}]+(?=\s)|[{re.escape(_CLOSERS)}]*)\s*")
_INSIDE_A_WORD = re.compile(r"[.!?][A-Za-z\d]")  # as in Node.JS or 2.X


def find_sentences(text: str, language: str) -> list[str]:
    """Split a text into sentences, by the abbreviations of `language`. Joining the sentences gives `text` again."""
    if segment is None:
        return split_sentences(text)
    unquoted = text.translate(_WITHOUT_QUOTES)
    cuts = {0, len(text)}
    stop = 0
    for sentence in filter(None, map(str.strip, segment(language, unquoted))):
        stop = unquoted.index(sentence, stop) + len(sentence)
        rest = _AFTER_THE_STOP.match(text, stop)
        assert rest
        goes_on = rest["closers"] and text[rest.end() : rest.end() + 1].islower()  # "Stop!" he said.
        if not goes_on and not _INSIDE_A_WORD.match(text, stop - 1):
            cuts.add(rest.end())
    return [text[start:end] for start, end in pairwise(sorted(cuts))]
