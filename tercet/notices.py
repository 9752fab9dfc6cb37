"""Messages for the person at the terminal. They go to standard error, which leaves standard output to results."""

import os
import sys
from collections import Counter

from tqdm import tqdm


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def notify(message: str) -> None:
    if is_first_process():
        tqdm.write(message, file=sys.stderr)


class Tally:
    """Counts, by cause, the input that was not used as it came."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self.cut: Counter[str] = Counter()
        self.repaired: Counter[str] = Counter()

    def counts(self) -> dict[str, dict[str, int]]:
        return {action: dict(+causes) for action, causes in vars(self).items()}

    def report(self) -> None:
        for action, causes in self.counts().items():
            for cause, count in causes.items():
                notify(f"{action.capitalize()} {count:,}: {cause}.")
