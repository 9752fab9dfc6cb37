"""Reads source and target texts: from the columns of one file, or from two files of aligned lines or subtitles."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from ...data.cells import is_error_value
from ...data.formats.parallel_text import FUZZY, TRANSLATION_FORMATS
from ...data.formats.registry import find_format
from ...data.formats.subtitles import SUBTITLES, Cue, read_cues
from ...data.readers.inputs import Inputs, line_inputs, open_input, table_inputs, texts_in
from ...data.readers.layouts import join_prompt
from ...data.readers.verdicts import as_verdict, good_rows
from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...data.tables.fields import name_unused
from ...data.tables.table import Row, Table, holds_objects, object_row, open_table
from ...errors import TercetError
from .columns import HEADER_NAMES, SUMMARY_COLUMNS, pair_columns, source_columns

_MIN_OVERLAP = 0.7  # the share of their joint time for which two cues must both be shown
_ALIGNED_ADVICE = "For two aligned files, give the second as --train_target_file or --validation_target_file."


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


class Pair(NamedTuple):
    source: str
    target: str


def read_pairs(source: Source, targets: Source | None = None) -> Iterator[Pair]:
    """Yield the pairs from the columns of `source`, or from the aligned lines of `source` and `targets`."""
    for text, target in read_aligned(source, targets) if targets else _read_columns(source):
        text = "" if is_error_value(text) else text.strip()
        target = "" if is_error_value(target) else target.strip()
        if text and target:
            yield Pair(text, target)
        elif text or target:
            source.counts.skipped["pairs with one side empty"] += 1


def read_source_inputs(source: Source) -> Inputs:
    """Return every line or row with its text to translate.

    A TAB in a plain line is part of the text, unless the model was trained on a table.
    """
    reshape = _without_mark if find_format(source) in TRANSLATION_FORMATS else _lift_translation
    table = open_input(source, HEADER_NAMES, reshape, tabs=bool(source.model_columns))
    if not isinstance(table, Table):
        return line_inputs(table, lambda line: [line])
    columns = source_columns(table)
    return table_inputs(table, lambda row: [join_prompt(texts_in(row, columns))])


def read_sources(source: Source) -> Iterator[str]:
    """Yield the texts to translate: each line of a plain file, or one column of a table."""
    return (row.texts[0] for row in read_source_inputs(source).rows)


def holds_summaries(source: Source) -> bool:
    """Return whether the name of the target column says that it holds summaries."""
    table = _open_pairs(replace(source, reader=read_pairs))
    return bool(table.columns) and pair_columns(table)[1] in SUMMARY_COLUMNS


def _read_columns(source: Source) -> Iterator[tuple[str, str]]:
    table = _open_pairs(source)
    if not table.columns:
        return iter(())
    prompt, target = pair_columns(table)
    rows = good_rows(table, [*prompt, target])
    if len(prompt) > 1:
        return source.map_rows(lambda row: (join_prompt(texts_in(row, prompt)), row.text(target)), rows)
    (column,) = prompt
    return source.map_rows(lambda row: (row.text(column), row.text(target)), rows)


def _open_pairs(source: Source) -> Table:
    file_format = find_format(source)
    if file_format is SUBTITLES:
        raise TercetError(f"{source} holds subtitles in one language. {_ALIGNED_ADVICE}")
    if file_format in TRANSLATION_FORMATS:
        return open_table(source, reshape=partial(_without_unfinished, source))
    table = open_table(source, HEADER_NAMES, partial(_lift_with_marks, source) if holds_objects(source) else None)
    if len(table.columns) == 1 and not holds_objects(source):
        raise TercetError(
            f"{table.sample[0].where}: expected a source and a target, but there is one column. Write each pair on a "
            f"line, with a TAB between its texts, or name another sign with --delimiter. {_ALIGNED_ADVICE}"
        )
    return table


def _lift_translation(row: Row) -> Row:
    """Turn the Hub's layout, {"translation": {"en": …, "zh": …}}, into a column for each language."""
    nested = row.cells.get("translation")
    return Row(row.where, object_row(row.where, nested).cells, row.original) if isinstance(nested, dict) else row


def _lift_with_marks(source: Source, row: Row) -> Row:
    """Lift the languages, and keep what may mark the row, such as a weight. Another text could pass for a language."""
    if (lifted := _lift_translation(row)) is not row:
        others = {name: cell for name, cell in row.cells.items() if name not in ("translation", *lifted.cells)}
        marks = [name for name, cell in others.items() if as_verdict(cell) is not None or name in ("weight", "split")]
        name_unused(source, (name for name in others if name not in marks))
        lifted.cells |= {name: others[name] for name in marks if name not in HEADER_NAMES}
    return lifted


def _without_unfinished(source: Source, row: Row) -> Row:
    """Empty a unit whose translation is marked as unfinished, and count it."""
    if row.cells.pop(FUZZY):
        source.counts.skipped["translations that are marked as fuzzy or unfinished"] += 1
        row.cells = dict.fromkeys(row.cells, "")
    return row


def _without_mark(row: Row) -> Row:
    del row.cells[FUZZY]
    return row
