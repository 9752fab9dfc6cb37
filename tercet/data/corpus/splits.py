"""Samples from a corpus that goes by once: records for a tokenizer, and a validation split where the user gave none."""

import heapq
import random
import zlib
from typing import Generic, TypeVar

from ...errors import TercetError

Record = TypeVar("Record")

SAMPLE_RECORDS, SAMPLE_CHARACTERS = 200_000, 30_000_000
_MOST_HELD_OUT = 1000


class Sample(Generic[Record]):
    """Every record has the same chance. Those with the best draws are kept, as many as the limits allow."""

    def __init__(self) -> None:
        self.draw = random.Random(0).random
        self.kept: list[tuple[float, int, int, Record]] = []  # a heap of draw, number, size and record
        self.seen = self.characters = 0
        self.bar = 0.0  # the draw of the last one that had to go

    def wants_next(self) -> float | None:
        """The next record's draw, if that is good enough for `add`."""
        self.seen += 1
        return draw if (draw := self.draw()) > self.bar else None

    def add(self, draw: float, record: Record, characters: int) -> None:
        draw = draw if characters < SAMPLE_CHARACTERS // 30 else 0.0  # a huge one must not push the others out
        heapq.heappush(self.kept, (draw, self.seen, characters, record))
        self.characters += characters
        while len(self.kept) > SAMPLE_RECORDS or (self.characters > SAMPLE_CHARACTERS and len(self.kept) > 1):
            lost, _, size, _ = heapq.heappop(self.kept)
            self.bar, self.characters = max(self.bar, lost), self.characters - size

    def numbered(self) -> list[tuple[int, Record]]:
        """In the order of the corpus, counting from 0."""
        return [(number - 1, record) for _, number, _, record in sorted(self.kept, key=lambda kept: kept[1])]


class HoldOut(Generic[Record]):
    """Records with one key stay on one side. The candidates are the keys with the lowest hashes.

    So the choice depends neither on a run's seed nor on the order of the file, and runs can be compared.
    """

    def __init__(self) -> None:
        self.groups: dict[str, list[tuple[int, Record]]] = {}
        self.ranks: list[tuple[int, str]] = []  # a heap of the groups' negated hashes
        self.seen = 0

    def add(self, key: str, record: Record) -> None:
        self.seen += 1
        if (group := self.groups.get(key)) is None:
            # A CRC alone would rank similar keys alike; the product scatters them.
            rank = (-(zlib.crc32(key.encode(errors="replace")) * 0x9E3779B1 % 2**32), key)
            if len(self.ranks) < 2 * _MOST_HELD_OUT:
                heapq.heappush(self.ranks, rank)
            elif rank > self.ranks[0]:
                del self.groups[heapq.heapreplace(self.ranks, rank)[1]]
            else:
                return
            group = self.groups[key] = []
        if len(group) <= _MOST_HELD_OUT:  # one more marks a group as too large
            group.append((self.seen, record))

    def choose(self, share: float, fewest_groups: int = 1) -> tuple[list[str], list[Record]]:
        """The keys that are held out, and their records in the order of the corpus."""
        keys = [key for _, key in sorted(self.ranks, reverse=True)]
        if len(keys) < 2 * fewest_groups:
            raise TercetError(
                f"{len(keys)} distinct examples are too few to hold out a validation split. "
                "Add data, or give --validation_file."
            )
        wanted, held = min(_MOST_HELD_OUT, share * self.seen), []
        for key in keys[:-fewest_groups]:
            if len(self.groups[key]) <= wanted:
                held.append(key)
                wanted -= len(self.groups[key])
        if len(held) < fewest_groups:
            held = sorted(keys, key=lambda key: len(self.groups[key]))[:fewest_groups]
        if any(len(self.groups[key]) > _MOST_HELD_OUT for key in held):
            raise TercetError("Each distinct example occurs too often to be held out. Give --validation_file.")
        numbered = sorted((pair for key in held for pair in self.groups[key]), key=lambda pair: pair[0])
        return held, [record for _, record in numbered]
