"""Lists the suspect translations of a run, on screen and in a table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..data.formats.writers import WRITERS
from ..data.sources.counts import DataCounts
from ..utils.files import replacing_output
from ..utils.logging import logger

_MAX_SHOWN = 50
_COLUMNS = ("location", "doubts", "source", "translation")


@dataclass
class SuspectList:
    file: str | os.PathLike[str] | None = None
    checked: int = 0
    suspects: int = 0
    unshown: list[str] = field(default_factory=list)  # the lines wait, or they would break into the progress bar
    rows: list[Sequence[str]] = field(default_factory=list)  # kept only for the file

    def add(self, location: str, doubts: Sequence[str], source: str, translation: str) -> None:
        """Count a translation, and list it if there are doubts."""
        self.checked += 1
        if not doubts:
            return
        self.suspects += 1
        if self.suspects <= _MAX_SHOWN:
            self.unshown.append(f"Check {location}: {'; '.join(doubts)}.")
        if self.file is not None:
            self.rows.append((location, "; ".join(doubts), source, translation))

    def show(self) -> None:
        while self.unshown:
            logger.warning(self.unshown.pop(0))

    def finish(self) -> None:
        """Show the list, write the file, and say how many translations are suspect."""
        self.show()
        summary = f"{self.suspects:,} of {self.checked:,} translations are suspect."
        if self.file is not None:
            with replacing_output(self.file) as path:
                rows = (dict(enumerate(row)) for row in self.rows)
                WRITERS[Path(self.file).suffix.lower()].write(path, _COLUMNS, rows, DataCounts())
            logger.info(f"{summary} They are listed in {self.file}.")
        elif self.suspects > _MAX_SHOWN:
            logger.warning(f"{summary} The first {_MAX_SHOWN} are above. For all, pass --suspects FILE.csv.")
