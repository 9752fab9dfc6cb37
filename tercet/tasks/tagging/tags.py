"""Defines a tagged sentence in IOB2, and converts between that and the other notations of files and models.

Those are BIO, BIOES, BILOU, BMES and plain tags.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from ...configuration.stock_names import IGNORE_INDEX
from ...data.cells import OUTSIDE, follow_a_scheme, split_tag
from ...data.readers.tokens import Sentence
from ...data.sources.source import Source
from ...data.tables.roles import names_of_numbered_labels
from ...errors import TercetError

_MIN_OUTSIDE_SHARE = 0.2  # of the tokens. With fewer, `o` is a part of speech like any other.
BEGINNING = ("B", "S", "U")  # the positions that always begin an entity
ENDING = ("E", "L", "S", "U")  # the positions that always end one
# By whether a token begins and whether it ends its entity: the positions that can say so, the most exact first.
_POSITIONS = {(True, True): "SUBI", (True, False): "BI", (False, True): "ELIM", (False, False): "IM"}

Converter = Callable[[Sentence], list[str]]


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


def choose_converter(source: Source, sample: Sequence[Sentence], is_deliberate: bool) -> Converter:
    """Return the conversion for tags like those of the sample.

    Tags without B- and I- are accepted if they recur, or if the column is a deliberate choice. Otherwise they are more
    likely another column than tags.
    """
    tags = [tag for sentence in sample for _, tag, _ in sentence]
    if tags and all(tag.lstrip("-").isdecimal() for tag in tags):
        if not (names := names_of_numbered_labels(source)):
            raise TercetError(
                f"{sample[0][0][2]}: the tags are numbers, which do not show where an entity begins. "
                "Name them in order from 0, for example: --label_names O,B-PER,I-PER,B-ORG,I-ORG,B-LOC,I-LOC"
            )
        convert = _from_scheme if follow_a_scheme(names) else partial(_from_plain_tags, outside={OUTSIDE} & set(names))
        return lambda sentence: convert(_with_names(sentence, names))
    inside = Counter(tag for tag in tags if tag.upper() != OUTSIDE)
    if follow_a_scheme(tags) or not (is_deliberate or len(inside) <= inside.total() / 2):
        return _from_scheme
    has_outside = len(tags) - inside.total() >= _MIN_OUTSIDE_SHARE * len(tags)
    reading = "equal neighbours are one entity" if has_outside else "each word has its own"
    source.say(f"the tags have no B- and I-, so {reading}")
    return partial(_from_plain_tags, outside={"O", "o"} if has_outside else set())


def _from_scheme(sentence: Sentence) -> list[str]:
    """Convert BIO, IOB1, BIOES, BILOU or BMES tags. A tag without a type, as in word segmentation, gets WORD."""
    tags = []
    open_type = None
    for _, tag, where in sentence:
        if not (parts := split_tag(tag)):
            raise TercetError(f"{where}: {tag!r} is not a BIO, BIOES or BMES tag such as O or B-PER. See --columns.")
        position, entity_type = parts
        if position == OUTSIDE:
            tags.append(OUTSIDE)
        elif position in "IMEL" and entity_type == open_type:
            tags.append(f"I-{entity_type}")
        else:
            tags.append(f"B-{entity_type}")
        open_type = entity_type if position in "BIM" else None
    return tags


def _from_plain_tags(sentence: Sentence, outside: set[str]) -> list[str]:
    """Convert tags such as NOUN or PER. Only where some words are `outside` do equal neighbours form one entity."""
    tags = []
    previous = None
    for _, tag, where in sentence:
        if not tag:
            raise TercetError(f"{where}: this token has no tag.")
        if tag in outside or tag == OUTSIDE:
            tags.append(OUTSIDE)
        else:
            tags.append(f"{'I' if outside and tag == previous else 'B'}-{tag}")
        previous = tag
    return tags


def _with_names(sentence: Sentence, names: Sequence[str]) -> Sentence:
    for _, tag, where in sentence:
        if not tag.isdecimal() or int(tag) >= len(names):
            raise TercetError(f"{where}: the tag {tag} has no name. --label_names names 0 to {len(names) - 1}.")
    return [(token, names[int(tag)], where) for token, tag, where in sentence]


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
