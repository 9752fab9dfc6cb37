"""Defines a tagged sentence, and the entities that its tags mark."""

from collections.abc import Sequence
from typing import NamedTuple


class Entity(NamedTuple):
    start: int  # in characters
    end: int
    type: str


class Tagged(NamedTuple):
    text: str  # the tokens joined into running text, as the model will see text later
    spans: Sequence[tuple[int, int]]  # the start and end of each token in `text`
    tags: Sequence[str]  # in IOB2, where every entity begins with B-

    def entities(self) -> list[Entity]:
        entities: list[Entity] = []
        for (start, end), tag in zip(self.spans, self.tags, strict=True):
            if tag.startswith("B-"):
                entities.append(Entity(start, end, tag[2:]))
            elif tag.startswith("I-"):
                entities[-1] = entities[-1]._replace(end=end)
        return entities
