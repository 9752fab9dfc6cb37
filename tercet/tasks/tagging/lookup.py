"""The simple method that a tagger should beat: it marks each entity of the training data wherever it occurs again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from .tags import Tagged

_MAX_WORDS = 20


def look_up_entities(training: Iterable[Tagged], records: Sequence[Tagged]) -> list[list[dict[str, Any]]]:
    """Return each record's entities. The longest match wins, and a name gets its most common type."""
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for record in training:
        for start, end, entity_type in record.entities():
            types[record.text[start:end]][entity_type] += 1
    found: list[list[dict[str, Any]]] = []
    for record in records:
        found.append([])
        taken_until = 0
        for index, (start, _) in enumerate(record.spans):
            ends = [end for _, end in record.spans[index : index + _MAX_WORDS] if record.text[start:end] in types]
            if ends and start >= taken_until:
                taken_until = ends[-1]
                ((entity_type, _),) = types[record.text[start:taken_until]].most_common(1)
                found[-1].append({"entity_group": entity_type, "start": start, "end": taken_until})
    return found
