"""Tells what the text of one cell could be."""

import math
import re

from ...tokenization.boundaries import HAN

POSSIBLE_COLUMN_NAME = re.compile(rf" *([A-Za-z]\w{{0,29}}|[{HAN}]{{1,4}})? *")


def as_number(cell: object) -> float | None:
    """Return the cell as a finite number, or None."""
    try:
        number = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
