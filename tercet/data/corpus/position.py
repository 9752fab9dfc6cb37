"""A position in the training data: all that a resumed run needs to find its next batch."""

from dataclasses import dataclass
from typing import Any, Self

from ..sources.counts import DataCounts
from ..sources.resumable_stream import Bookmark


@dataclass(frozen=True)
class DataPosition:
    epoch: int = 0
    buffer: int = 0  # the number of a stream's shuffle buffer. Other data is one buffer.
    batches: int = 0  # that were taken from this buffer
    counts: DataCounts | None = None  # for a stream: what was skipped or cut, up to the end of this buffer
    bookmark: Bookmark | None = None  # for a stream that can seek: a row at or before the start of this buffer

    @property
    def random_key(self) -> int:
        """The number that, with the seed, decides every random draw for this buffer."""
        return self.epoch + (self.buffer << 32)

    def state_dict(self) -> dict[str, Any]:
        """Return the position as a checkpoint stores it. The two entries of `counts` add up to the whole."""
        counts = [self.counts.to_dict(), {}] if self.counts else None
        return {
            "epoch": self.epoch,
            "block": self.buffer,
            "batches": self.batches,
            "counts": counts,
            "bookmark": self.bookmark,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        counts = sum(map(DataCounts.from_dict, state["counts"]), DataCounts()) if state["counts"] else None
        return cls(state["epoch"], state["block"], state["batches"], counts, state.get("bookmark"))
