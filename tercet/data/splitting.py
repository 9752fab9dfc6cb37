"""Holds out a validation split where the user gave none."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

from ..errors import TercetError

Record = TypeVar("Record")

_MOST_HELD_OUT = 1000


def hold_out(
    records: Sequence[Record], keys: Sequence[Hashable], share: float, fewest_groups: int = 1
) -> tuple[list[Record], list[Record]]:
    """Training and validation records, both in their order. Records with one key stay on one side.

    The choice does not depend on a run's seed, so that runs on the same file can be compared.
    """
    sizes = Counter(keys)
    if len(sizes) < 2 * fewest_groups:
        raise TercetError(
            f"{len(sizes)} distinct examples are too few to hold out a validation split. "
            "Add data, or give --validation_file."
        )
    groups = list(sizes)
    random.Random(0).shuffle(groups)
    wanted = min(_MOST_HELD_OUT, share * len(records))
    held: set[Hashable] = set()
    for group in groups[:-fewest_groups]:
        if sizes[group] <= wanted:
            held.add(group)
            wanted -= sizes[group]
    if len(held) < fewest_groups:
        held = set(sorted(groups, key=sizes.__getitem__)[:fewest_groups])
    keyed = list(zip(records, keys, strict=True))
    return [record for record, key in keyed if key not in held], [record for record, key in keyed if key in held]
