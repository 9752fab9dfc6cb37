"""Translates between IOB2 and the tags of a model, which may follow BIO, BIOES, BILOU, BMES or no scheme."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from ...data.formats.tags import OUTSIDE, follow_a_scheme, split_tag
from ...modeling.losses.loss_terms import IGNORE_INDEX

BEGINNING = ("B", "S", "U")  # the positions that always begin an entity
ENDING = ("E", "L", "S", "U")  # the positions that always end one
# By whether a token begins and whether it ends its entity: the positions that can say so, the most exact first.
_POSITIONS = {(True, True): "SUBI", (True, False): "BI", (False, True): "ELIM", (False, False): "IM"}


class TagSet:
    """The tags of one model."""

    def __init__(self, id2label: Mapping[int, str]) -> None:
        has_scheme = follow_a_scheme(id2label.values())
        self.parts = {index: _split(tag, has_scheme) for index, tag in id2label.items()}  # position and entity type
        self.ids = {parts: index for index, parts in self.parts.items()}
        self.entity_types = {entity_type for position, entity_type in self.ids if position != OUTSIDE}

    def encode(self, tags: Sequence[str]) -> list[int]:
        """Return the model's id for each IOB2 tag. A tag that the model lacks is left out of the loss."""
        ids = []
        for tag, following in zip_longest(tags, tags[1:]):
            entity_type = tag[2:]
            positions = OUTSIDE if tag == OUTSIDE else _POSITIONS[tag[0] == "B", following != f"I-{entity_type}"]
            known = (self.ids[position, entity_type] for position in positions if (position, entity_type) in self.ids)
            ids.append(next(known, IGNORE_INDEX))
        return ids


def _split(tag: str, has_scheme: bool) -> tuple[str, str]:
    """Return a tag's position and entity type. A tag without a position continues an entity of its own name."""
    if not has_scheme and len(tag) == 1 and tag != OUTSIDE:
        return "I", tag
    return split_tag(tag) or ("I", tag)
