"""Takes samples in one pass over a corpus: records to train a tokenizer, and a validation split."""

import heapq
import random
import zlib
from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

from ...errors import TercetError

Record = TypeVar("Record")

SAMPLE_RECORDS = 200_000
SAMPLE_CHARACTERS = 30_000_000
_MAX_HELD_OUT = 1000


class Sample(Generic[Record]):
    """Keeps a uniform random sample. Each record draws a number, and the highest draws that fit the limits stay."""

    def __init__(self) -> None:
        self.draw = random.Random(0).random
        self.kept: list[tuple[float, int, int, Record]] = []  # a heap of draw, number, size and record
        self.seen = 0
        self.characters = 0
        self.threshold = 0.0  # the highest draw that was dropped

    def wants_next(self) -> float | None:
        """Count the next record, and return its draw if the record should be given to `add`."""
        self.seen += 1
        return draw if (draw := self.draw()) > self.threshold else None

    def add(self, draw: float, record: Record, characters: int) -> None:
        draw = draw if characters < SAMPLE_CHARACTERS // 30 else 0.0  # a huge record must not push out the others
        heapq.heappush(self.kept, (draw, self.seen, characters, record))
        self.characters += characters
        while len(self.kept) > SAMPLE_RECORDS or (self.characters > SAMPLE_CHARACTERS and len(self.kept) > 1):
            dropped_draw, _, size, _ = heapq.heappop(self.kept)
            self.threshold = max(self.threshold, dropped_draw)
            self.characters -= size

    def numbered(self) -> list[tuple[int, Record]]:
        """Return the kept records in the order of the corpus, each with its index in the corpus."""
        return [(number - 1, record) for _, number, _, record in sorted(self.kept, key=lambda kept: kept[1])]


class HoldOut(Generic[Record]):
    """Chooses a validation split. Records with the same key are a group, which is held out whole or not at all.

    The keys with the lowest hashes are the candidates. So the choice depends neither on the seed nor on the order of
    the file, and runs can be compared.
    """

    def __init__(self) -> None:
        self.groups: dict[str, list[tuple[int, Record]]] = {}
        self.ranks: list[tuple[int, str]] = []  # a heap of the groups' negated hashes
        self.seen = 0
        self.strata: Counter[Hashable] = Counter()  # the number of records in each
        self.stratum_of: dict[str, Hashable] = {}  # by key

    def add(self, key: str, record: Record, stratum: Hashable = None) -> None:
        self.seen += 1
        self.strata[stratum] += 1
        if (group := self.groups.get(key)) is None:
            # A CRC alone would rank similar keys alike; the multiplication scatters them.
            rank = (-(zlib.crc32(key.encode(errors="replace")) * 0x9E3779B1 % 2**32), key)
            if len(self.ranks) < 2 * _MAX_HELD_OUT:
                heapq.heappush(self.ranks, rank)
            elif rank > self.ranks[0]:
                _, dropped = heapq.heapreplace(self.ranks, rank)
                del self.groups[dropped], self.stratum_of[dropped]
            else:
                return
            group = self.groups[key] = []
            self.stratum_of[key] = stratum
        if len(group) <= _MAX_HELD_OUT:  # one record over the limit marks a group as too large
            group.append((self.seen, record))

    def choose(self, share: float, min_groups: int = 1) -> tuple[list[str], list[Record]]:
        """Hold out about `share` of each stratum. Returns the keys, and their records in the order of the corpus."""
        keys = [key for _, key in sorted(self.ranks, reverse=True)]
        if len(keys) < 2 * min_groups:
            raise TercetError(
                f"{len(keys)} distinct examples are too few to hold out a validation split. "
                "Add data, or give --validation_file."
            )
        total = min(_MAX_HELD_OUT, share * self.seen)
        wanted = {stratum: total * (count / self.seen) for stratum, count in self.strata.items()}
        if len(wanted) > 1:  # round, so that a rare label is scored too. It always keeps an example for training.
            wanted = {stratum: min(round(size), self.strata[stratum] - 1) for stratum, size in wanted.items()}
        held = []
        for key in keys[:-min_groups]:
            if len(self.groups[key]) <= wanted[self.stratum_of[key]]:
                held.append(key)
                wanted[self.stratum_of[key]] -= len(self.groups[key])
        if len(held) < min_groups:
            held = sorted(keys, key=lambda key: len(self.groups[key]))[:min_groups]
        if any(len(self.groups[key]) > _MAX_HELD_OUT for key in held):
            raise TercetError("Each distinct example occurs too often to be held out. Give --validation_file.")
        numbered = sorted((pair for key in held for pair in self.groups[key]), key=lambda pair: pair[0])
        return held, [record for _, record in numbered]
