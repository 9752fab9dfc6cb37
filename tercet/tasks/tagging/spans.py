"""Reads entities that are given by character offsets, as in doccano, Label Studio and spaCy, and makes tags."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ...data.cells import parse_container
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...tokenization.boundaries import HAN
from .tags import Entity, Tagged

_START_FIELDS = ("start", "start_offset", "start_idx", "start_pos", "begin")
_END_FIELDS = ("end", "end_offset", "end_idx", "end_pos")
_TYPE_FIELDS = ("label", "labels", "type", "entity_type", "entity_group", "label_type", "tag", "category")
_TEXT_FIELDS = ("text", "entity", "word", "mention")
_WORD = re.compile(rf"[^\W{HAN}]+|\S")


class Span(NamedTuple):
    start: int
    end: int
    type: str
    text: Any = None  # the entity's own text, if the file repeats it
    further_types: int = 0  # that the span has too
    is_rejected: bool = False
    unused_fields: Sequence[str] = ()


def parse_spans(cell: Any) -> list[Span] | None:
    """Return the spans in a cell, or None if it holds something else. An empty cell has no spans."""
    value = parse_container(cell) or []
    try:
        if isinstance(value, Mapping) and "entities" in value:
            value = value["entities"]
        if isinstance(value, Mapping):  # CLUENER: by type, then by text
            return [
                Span(int(start), int(end), str(name), text)
                for name, found in value.items()
                for text, offsets in found.items()
                for start, end in offsets
            ]
        return list(map(_parse_span, value)) if isinstance(value, list) else None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return None


def _parse_span(item: Any) -> Span:
    if isinstance(item, list | tuple):
        item = dict(zip(("start", "end", "label"), item, strict=True))
    rest = {**item}
    is_rasa = "value" in rest and rest.keys().isdisjoint(_TYPE_FIELDS)  # there, `entity` is the type
    fields = (_START_FIELDS, _END_FIELDS, ["entity"] if is_rasa else _TYPE_FIELDS, _TEXT_FIELDS)
    start, end, name, text = (next((rest.pop(one) for one in names if one in rest), None) for names in fields)
    if start is None or end is None or name is None or isinstance(name, Mapping):
        raise KeyError
    first, *further = name if isinstance(name, list) else [name]
    is_rejected = rest.pop("answer", None) in ("reject", "ignore")  # as Prodigy marks a wrong span
    return Span(int(start), int(end), str(first).strip(), text, len(further), is_rejected, list(map(str, rest)))


def tag_spans(text: str, spans: Sequence[Span], where: str, counts: DataCounts) -> Tagged:
    """Divide a text into words, and further at the ends of its entities, and tag each piece."""
    accepted = [span for span in spans if not span.is_rejected]
    counts.skipped["entities that were rejected"] += len(spans) - len(accepted)
    counts.skipped["further labels of an entity, of which the first is used"] += sum(
        span.further_types for span in accepted
    )
    entities = _without_overlaps([_locate(text, span, where, counts) for span in accepted], counts)
    edges = sorted({0, len(text), *(edge for entity in entities for edge in entity[:2])})
    words = [match.span() for start, end in pairwise(edges) for match in _WORD.finditer(text, start, end)]
    starts = [entity.start for entity in entities]
    tags = []
    for start, _ in words:
        index = bisect_right(starts, start) - 1
        if index < 0 or start >= entities[index].end:
            tags.append("O")
        else:
            tags.append(f"{'B' if start == starts[index] else 'I'}-{entities[index].type}")
    return Tagged(text, words, tags)


def _locate(text: str, span: Span, where: str, counts: DataCounts) -> Entity:
    """Return the entity without white space at its ends. If the file repeats the entity's text, that decides."""
    start, end = span.start, span.end
    if isinstance(span.text, str) and span.text and text[start:end].strip() != span.text.strip():
        found = [match.start() for match in re.finditer(re.escape(span.text), text)]
        if not found:
            raise TercetError(f"{where}: the entity {span.text[:40]!r} is not in the text.")
        start = min(found, key=lambda position: abs(position - span.start))
        end = start + len(span.text)
        if start != span.start:  # some formats count the last character in, and some count UTF-16 units
            counts.repaired["entities whose offsets were wrong"] += 1
    inside = text[start:end]
    if not (0 <= start < end <= len(text) and inside.strip()):
        raise TercetError(f"{where}: there is no entity from {start} to {end} in a text of {len(text)} characters.")
    return Entity(end - len(inside.lstrip()), start + len(inside.rstrip()), span.type)


def _without_overlaps(entities: Sequence[Entity], counts: DataCounts) -> list[Entity]:
    """Keep the longer of two entities that overlap, since a token has one tag. Returns them in the text's order."""
    kept = []
    covered: set[int] = set()
    for entity in sorted(dict.fromkeys(entities), key=lambda entity: entity.start - entity.end):
        if covered.isdisjoint(range(entity.start, entity.end)):
            covered.update(range(entity.start, entity.end))
            kept.append(entity)
        else:
            counts.skipped["entities that overlap a longer one"] += 1
    return sorted(kept)
