"""Converts the tags of a file to IOB2, where every entity begins with B-."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ...data.formats.remembered import names_of_numbered_labels
from ...data.formats.tags import OUTSIDE, follow_a_scheme, split_tag
from ...data.formats.tokens import Sentence
from ...data.sources.source import Source
from ...errors import TercetError

_MIN_OUTSIDE_SHARE = 0.2  # of the tokens. With fewer, `o` is a part of speech like any other.

Converter = Callable[[Sentence], list[str]]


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
