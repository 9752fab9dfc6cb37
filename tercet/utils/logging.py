"""Sets up the logger and the progress bars. Both write to standard error, so standard output holds only results.

A program silences both with `logging.getLogger("tercet").setLevel(logging.ERROR)`.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("tercet")


def is_rank_zero() -> bool:
    """Return whether this is the first process of a launch, or the only process."""
    return os.environ.get("RANK", "0") == "0"


class _TerminalHandler(logging.Handler):
    """Writes messages above the progress bar, unless the program's own logging already shows them on the terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        for handler in logging.getLogger().handlers if logger.propagate else ():
            if getattr(handler, "stream", None) in (sys.stdout, sys.stderr) and record.levelno >= handler.level:
                return
        tqdm.write(self.format(record), file=sys.stderr)


logger.addHandler(_TerminalHandler())
logger.addFilter(lambda record: is_rank_zero())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def progress_bar(items: Iterable[Any] | None = None, *, terminal_only: bool = False, **settings: Any) -> tqdm:
    """Make a `tqdm` bar that is hidden wherever the logger is silent. `settings` go to `tqdm`."""
    on_terminal = sys.stderr.isatty()
    shown = is_rank_zero() and logger.isEnabledFor(logging.INFO) and (on_terminal or not terminal_only)
    seconds = 0.5 if on_terminal else 15  # a log file keeps every redrawing
    return tqdm(items, disable=not shown, mininterval=seconds, maxinterval=max(10, seconds), **settings)


@contextmanager
def without_transformers_bars() -> Iterator[None]:
    """Hide the bars that transformers draws for every load and save of a model. Bars for downloads stay."""
    from transformers.utils import logging as transformers_logging

    def hidden(make_bar: Any, arguments: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        return make_bar(*arguments, **settings | {"disable": True})

    previous = transformers_logging.set_tqdm_hook(hidden)
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(previous)
