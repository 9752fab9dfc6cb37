"""Reads labelled texts from files without columns: a folder for each label, aligned files, or a label on each line."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from statistics import fmean

from ...data.cells import ends_a_sentence
from ...data.formats.csv import SAMPLE_LINES, TEXT, choose_delimiter
from ...data.formats.fasttext import LABEL_PREFIX
from ...data.formats.registry import find_format
from ...data.sources.lines import read_lines
from ...data.sources.source import ColumnRole, DataCounts, Source
from ...data.tables.roles import earlier_columns
from ...data.tables.table import SAMPLE_ROWS, Row, Table, as_table
from ...errors import TercetError
from .columns import LOG_LEVELS

_FOLDER = ColumnRole(name="folder", kind="category", role="label")
_UNLABELLED_FOLDERS = ("", "unsup", "unlabeled", "unlabelled")
_MIN_OWN_LINES = 5  # a file in a folder of several needs this many labelled lines, to be no document
_ALIGNED_TEXTS, _ALIGNED_LABELS, _ALIGNED_TAGS = "seq.in", "label", "seq.out"  # as ATIS and Snips are published
_LABEL = re.compile(r"[-+]?\d{1,4}(\.\d+)?|[^\W\d](\S*[\w+#])?")
_USUAL_LABEL = re.compile(r"-?\d\.\d+|[01]|pos(itive)?|neg(ative)?|neutral|spam|ham")  # need not repeat
_CODE_OR_LOG = re.compile(r"\s[-+:]?=\s|[{;(]$|\w\([^)]*\):?$|\d\d:\d\d:\d\d")
_OPENING_WORD = re.compile(  # sentences and statements begin with these words
    "a|an|the|this|that|these|those|my|our|your|his|her|its|their|i|we|you|he|she|it|they|there|in|on|at|if|when|what|"
    "how|why|where|who|is|are|was|do|does|can|and|but|so|to|for|with|of|as|please|der|die|das|ein|eine|ich|le|la|les|"
    "un|une|je|el|los|una|import|from|def|class|return|const|let|var|export|select|insert|get|post"
)
_MOST = 0.8


def read_outside_labels(source: Source) -> Iterator[tuple[str, str, str]] | None:
    """Return the text, label and place of each example, if the labels are outside the file. Otherwise return None."""
    if source.objects or source.columns or source.delimiter or find_format(source) is not TEXT:
        return None
    folder, name = os.path.split(source.name)
    texts, labels = (replace(source, name=os.path.join(folder, own)) for own in (_ALIGNED_TEXTS, _ALIGNED_LABELS))
    is_aligned = name == _ALIGNED_TEXTS or (source.one_of_several and name in (_ALIGNED_LABELS, _ALIGNED_TAGS))
    if is_aligned and os.path.isfile(texts.name) and os.path.isfile(labels.name):
        return _read_aligned(texts, labels) if name == _ALIGNED_TEXTS else iter(())
    if source.folder is None or (_FOLDER not in source.notices.columns and _has_own_labels(source)):
        return None
    return _read_document(source)


def _read_aligned(texts: Source, labels: Source) -> Iterator[tuple[str, str, str]]:
    texts.say(f"the labels are the lines of the file {_ALIGNED_LABELS!r} beside it")
    for text, label in zip_longest(read_lines(texts), read_lines(labels)):
        if text and label:
            yield text[1].strip(), label[1].strip(), f"{texts}, line {text[0]}"
        elif (text or label)[1].strip():
            raise TercetError(f"Aligned files must have the same number of lines, but {texts} and {labels} do not.")


def _read_document(source: Source) -> Iterator[tuple[str, str, str]]:
    if not source.folder or source.folder.lower() in _UNLABELLED_FOLDERS:
        source.counts.skipped["files that are not in a label's folder"] += 1
        return
    source.say("each file is one text, and the name of its folder is the label")
    if not source.notices.columns:
        source.notices.columns += [ColumnRole(name="text", kind="text", role="text"), _FOLDER]
    yield "\n".join(line for _, line in read_lines(source)).strip(), source.folder, str(source)


def _has_own_labels(source: Source) -> bool:
    """Return whether each line of a plain file has a delimiter, or a label."""
    top = islice(read_lines(replace(source, counts=DataCounts())), SAMPLE_ROWS)
    lines = [line for _, line in top if line.strip()]
    if len(lines) > 1 and all("\t" in line.strip() for line in lines):
        return True
    if len(lines) < _MIN_OWN_LINES:
        return False
    return choose_delimiter(lines[:SAMPLE_LINES], "\t") != "\t" or _have_labels(lines, _is_label_last(lines), True)


def split_at_a_space(table: Table) -> Table:
    """Split the lines of a plain file into the text and the label, which is the first word or else the last."""
    source = table.source
    lines = ["\t".join(row.cells.values()) for row in table.sample]
    is_last = _is_label_last(lines)
    is_known = [column["name"] for column in earlier_columns(source, ["label"])] == ["label", "text"]
    is_part = source.one_of_several or source.split == "validation" or len(lines) == SAMPLE_ROWS
    if not (source.columns or (is_known and not source.one_of_several) or _have_labels(lines, is_last, is_part)):
        message = (
            f"{source} has no columns, and its lines do not look like a label and a text, such as {lines[0][:60]!r}. "
            "Give a table with a column of texts and one of labels, or a folder of files for each label."
        )
        may_be_labels = _share_of_labelled(lines, is_last) >= _MOST / 2
        for line in table.suggest([["text", "label"]] if may_be_labels else []):
            message += f" If the {'last' if is_last else 'first'} word of each line is its label, pass: {line}"
        raise TercetError(message)

    def split(row: Row) -> Row:
        label, text = _split("\t".join(row.cells.values()), is_last)
        return Row(row.where, {"label": label, "text": text})

    return as_table(source, None, map(split, table.rows))


def _split(line: str, is_last: bool) -> tuple[str, str]:
    label, _, text = line.strip().rpartition(" ")[::-1] if is_last else line.strip().partition(" ")
    return label.removeprefix(LABEL_PREFIX), text


def _is_label_last(lines: Sequence[str]) -> bool:
    words = [line.split() for line in lines]
    if not all(len(line) > 1 and line[-1][-1].isalnum() for line in words):
        return False
    firsts, lasts = {line[0] for line in words}, {line[-1] for line in words}
    stand_apart = fmean(line[-1].isdecimal() or ends_a_sentence(line[-2]) for line in words) >= _MOST
    return len(lasts) < len(firsts) / 4 or (stand_apart and not _have_labels(lines, False, is_part=False))


def _have_labels(lines: Sequence[str], is_last: bool, is_part: bool) -> bool:
    """Return whether the word at one end of the lines behaves as a label does, and not as a word of prose or code.

    Labels come again and again, whereas about half of the different words that begin sentences do so only once.
    With `is_part`, the lines are only a part of the data, and may all have one label.
    """
    counts = Counter(_split(line, is_last)[0].lower() for line in lines)
    lone = sum(count == 1 for label, count in counts.items() if not _USUAL_LABEL.fullmatch(label))
    may_all_differ = is_part and len(lines) < _MIN_OWN_LINES
    repeat = lone <= 0.4 * len(lines) and lone <= max(5, len(counts) / 3)
    return (len(counts) > 1 or is_part) and (repeat or may_all_differ) and _share_of_labelled(lines, is_last) >= _MOST


def _share_of_labelled(lines: Sequence[str], is_last: bool) -> float:
    """Return the share of the lines that have a possible label and words, and that are neither code nor a log."""

    def is_labelled(line: str) -> bool:
        label, text = _split(line, is_last)
        if label.lower() in LOG_LEVELS or _OPENING_WORD.fullmatch(label.lower()) or not _LABEL.fullmatch(label):
            return False
        return any(map(str.isalpha, text)) and not (line.startswith("  ") or _CODE_OR_LOG.search(text[:200]))

    return fmean(map(is_labelled, lines))
