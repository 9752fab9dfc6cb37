"""Reads texts whose annotations are in a second file: brat's `.ann`, or a line of tags for each line of tokens."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path

from ...data.cells import OUTSIDE, UNTYPED, split_tag
from ...data.corpus.run_sources import Split
from ...data.formats.csv import TEXT
from ...data.formats.registry import find_format
from ...data.sources.lines import read_lines
from ...data.sources.source import DataCounts, Source, file_extension
from ...data.tables.fields import name_unused
from ...data.tables.table import Row
from ...errors import TercetError
from .spans import Span, tag_spans
from .tags import Tagged

BRAT = ".ann"
_JUDGED_LINES = 50
_BRAT_ENTITY = re.compile(r"T\S*\t(?P<type>[^\t]+?) (?P<pieces>\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\t(.*))?")
_OTHER_BRAT_LINES = {"R": "relations", "*": "relations", "E": "events", "A": "attributes", "M": "attributes"}
_OTHER_BRAT_LINES |= {"N": "normalizations", "#": "notes"}

Lines = list[list[str]]  # the words of each of a file's first lines


def pair_files(split: Split) -> Split:
    """Give each text the file that annotates it, if there is one among the files of the same folder.

    The other plain files in a folder with such pairs are named and left out, such as a list of intents.
    """
    if any(second or source.objects for source, second in split):
        return split
    folders: dict[Path, list[Source]] = defaultdict(list)
    for source, _ in split:
        if find_format(source) is TEXT:
            folders[Path(source.name).parent].append(source)
    second_files: dict[str, Source] = {}
    left_out: set[str] = set()
    for folder, sources in folders.items():
        if pairs := _brat_pairs(sources) or _aligned_pairs(sources):
            second_files |= pairs
            others = {source.name for source in sources} - pairs.keys()
            unused = others - {second.name for second in pairs.values()}
            name_unused(replace(sources[0], name=str(folder)), sorted(Path(name).name for name in unused))
            left_out |= others
    return [(source, second_files.get(source.name)) for source, _ in split if source.name not in left_out]


def _brat_pairs(sources: Sequence[Source]) -> dict[str, Source]:
    texts = {_stem(source): source for source in sources if file_extension(source.name) == ".txt"}
    annotations = [source for source in sources if file_extension(source.name) == BRAT]
    for source in annotations:
        if _stem(source) not in texts:
            raise TercetError(f"{source} annotates a .txt file of the same name. Give a folder that holds both.")
    return {texts[_stem(source)].name: source for source in annotations}


def _stem(source: Source) -> str:
    return source.name[: source.name.lower().rindex(file_extension(source.name))]


def _aligned_pairs(sources: Sequence[Source]) -> dict[str, Source]:
    """Pair each file that holds only tags with the file whose first lines have a token for each of its tags."""
    tops = {source.name: _first_lines(source) for source in sources}
    tag_files = [source for source in sources if _are_tags(tops[source.name])]
    others = [source.name for source in sources if not _are_tags(tops[source.name])]
    pairs: dict[str, Source] = {}
    for tags in tag_files:
        fitting = [name for name in others if name not in pairs and _are_aligned(tops[name], tops[tags.name])]
        if not fitting:
            raise TercetError(
                f"{tags} holds only tags, and no file beside it has a token for each. "
                "Give the tokens as --train_file, and the tags as --train_target_file."
            )
        words = {name: len(set(chain.from_iterable(tops[name]))) for name in fitting}
        pairs[max(fitting, key=words.__getitem__)] = tags  # parts of speech are aligned too, but less varied
    return pairs


def _first_lines(source: Source) -> Lines:
    unseen = replace(source, counts=DataCounts())  # what is skipped here is counted when the file is read
    return [line.split() for _, line in islice(read_lines(unseen), _JUDGED_LINES)]


def _are_tags(lines: Lines) -> bool:
    """Return whether the lines are sentences of tags with types, and not a list of a tag set."""
    parts = [split_tag(word) for words in lines for word in words]
    has_types = any(part and part[0] != OUTSIDE and part[1] != UNTYPED for part in parts)
    return has_types and all(parts) and len(parts) > len(lines)


def _are_aligned(tokens: Lines, tags: Lines) -> bool:
    fits = [len(own) in (len(words), len("".join(words))) for words, own in zip(tokens, tags, strict=False) if own]
    return sum(fits) > 0.8 * len(fits)


def aligned_lines(tokens: Source, tags: Source) -> Iterator[Row]:
    """Yield a row with the `tokens` and the `tags` of each line that is not blank."""
    tokens.say(f"the tags of each line are in {Path(tags.name).name}")
    for first, second in zip_longest(read_lines(tokens), read_lines(tags), fillvalue=(0, "")):
        cells = {"tokens": first[1].strip(), "tags": second[1].strip()}
        if any(cells.values()) and not (first[0] and second[0]):
            shorter, longer = (tags, tokens) if first[0] else (tokens, tags)
            raise TercetError(f"{shorter} has fewer lines than {longer}, so the two are not aligned.")
        if any(cells.values()):
            yield Row(f"{tokens} and {tags}, line {first[0]}", cells)


def read_brat(source: Source, annotations: Source) -> Iterator[Tagged]:
    """Yield the whole text as one example."""
    source.say("each text has its entities in brat's .ann file of the same name")
    text = "".join(line for _, line in read_lines(source, keep_ends=True))

    lines = [numbered for numbered in read_lines(annotations) if numbered[1].strip()]
    entities = [match for _, line in lines if (match := _BRAT_ENTITY.fullmatch(line)) and match[3]]
    # Offsets count the carriage returns of a file from Windows, unless that file got them after it was annotated.
    text = max(
        (text, text.replace("\n", "\r\n")),
        key=lambda one: sum(one.startswith(match[3], int(match["pieces"].split()[0])) for match in entities),
    )

    def to_spans(numbered: tuple[int, str]) -> list[Span]:
        number, line = numbered
        if line[0] in _OTHER_BRAT_LINES:
            name_unused(annotations, [_OTHER_BRAT_LINES[line[0]]])
            return []
        if not (match := _BRAT_ENTITY.fullmatch(line)):
            raise TercetError(f"{annotations}, line {number}: expected an entity such as 'T1<TAB>PER 0 3<TAB>Ada'.")
        pieces = [tuple(map(int, piece.split())) for piece in match["pieces"].split(";")]
        if any(text[end:start].strip() for (_, end), (start, _) in pairwise(pieces)):
            source.counts.skipped["entities with other words between their pieces"] += 1
            return []
        return [Span(pieces[0][0], pieces[-1][1], match["type"], match[3] if len(pieces) == 1 else None)]

    spans = list(chain.from_iterable(source.map_rows(to_spans, lines)))
    if not text.strip():
        source.counts.skipped["rows without text"] += 1
        return iter(())
    return source.map_rows(lambda found: tag_spans(text, found, str(annotations), source.counts), [spans])
