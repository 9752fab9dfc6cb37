"""Reads two aligned files side by side: text files by their lines, and subtitles by their times."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import zip_longest

from ...data.formats.registry import find_format
from ...data.formats.subtitles import SUBTITLES, Cue, read_cues
from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...errors import TercetError

_MIN_OVERLAP = 0.7  # the share of their joint time for which two cues must both be shown


def read_aligned(texts: Source, targets: Source) -> Iterator[tuple[str, str]]:
    are_subtitles = [find_format(source) is SUBTITLES for source in (texts, targets)]
    if all(are_subtitles):
        return _aligned_cues(texts, targets)
    if any(are_subtitles):
        raise TercetError(f"Only one of {texts} and {targets} holds subtitles. Give subtitles in both languages.")
    return _aligned_lines(texts, targets)


def _aligned_lines(texts: Source, targets: Source) -> Iterator[tuple[str, str]]:
    """Yield the lines of two files side by side. Blank lines at the end of the longer file are ignored."""
    text_lines = target_lines = 0
    is_uneven = False
    for text, target in zip_longest(read_lines(texts), read_lines(targets)):
        text_lines = text[0] if text else text_lines
        target_lines = target[0] if target else target_lines
        if text and target:
            yield text[1], target[1]
            continue
        _, extra_line = text or target
        shorter_file = targets if text else texts
        if extra_line.strip() and shorter_file.cut_off:
            texts.counts.skipped["lines whose partners were lost with the end of an archive"] += 1
        elif extra_line.strip():
            is_uneven = True
    if is_uneven:
        raise TercetError(
            f"Aligned files must have the same number of lines: {texts} has {text_lines} and {targets} has "
            f"{target_lines}."
        )


def _aligned_cues(texts: Source, targets: Source) -> Iterator[tuple[str, str]]:
    """Yield the cues that are shown at the same time. Counting them would fail: translators join and split cues."""
    cues = read_cues(texts)
    partners = sorted(read_cues(targets), key=lambda cue: cue.start)
    total = len(cues) + len(partners)
    pairs = []
    for cue in cues:
        position = bisect_left(partners, cue.start, key=lambda partner: partner.start)
        nearest = range(max(0, position - 1), min(position + 1, len(partners)))
        best = max(nearest, key=lambda index: _overlap(cue, partners[index]), default=None)
        if best is not None and _overlap(cue, partners[best]) >= _MIN_OVERLAP:
            pairs.append((cue.text, partners.pop(best).text))
    unpaired = total - 2 * len(pairs)
    if unpaired > total / 2:
        raise TercetError(
            f"Most cues of {texts} and {targets} are not shown at the same times. "
            "Give subtitles of one release of the film, or synchronize them in a subtitle editor."
        )
    texts.counts.skipped["subtitles without a partner at the same time"] += unpaired
    return iter(pairs)


def _overlap(one: Cue, other: Cue) -> float:
    both = min(one.end, other.end) - max(one.start, other.start)
    either = max(one.end, other.end) - min(one.start, other.start)
    return both / either if either else 1.0
