"""Messages for the person at the terminal. They go to standard error, which leaves standard output to results."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

Counts = dict[str, dict[str, int]]  # by action, then by cause
_ACTIONS = ("skipped", "cut", "repaired")


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def notify(message: str) -> None:
    if is_first_process():
        tqdm.write(message, file=sys.stderr)


class Tally:
    """Counts, by cause, the input that was not used as it came, and keeps what was said about reading it."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self.cut: Counter[str] = Counter()
        self.repaired: Counter[str] = Counter()
        self.said: dict[str, str] = {}

    def say(self, subject: str, choice: str) -> None:
        """Once, however often a file is read."""
        if choice not in self.said:
            self.said[choice] = subject
            notify(f"{subject}: {choice}.")

    def counts(self) -> Counts:
        return {action: dict(+getattr(self, action)) for action in _ACTIONS}

    def restore(self, counts: Counts) -> None:
        for action in _ACTIONS:
            setattr(self, action, Counter(counts.get(action, {})))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For going over input that is counted at another time."""
        counts = self.counts()
        try:
            yield
        finally:
            self.restore(counts)

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally()
        both.restore({action: getattr(self, action) + getattr(other, action) for action in _ACTIONS})
        return both

    def report(self) -> None:
        for action, causes in self.counts().items():
            for cause, count in causes.items():
                notify(f"{action.capitalize()} {count:,}: {cause}.")
