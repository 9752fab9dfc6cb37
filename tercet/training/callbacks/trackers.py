"""Sends the lines of log.jsonl to the trackers in --report_to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, get_available_trackers

from ...errors import TercetError, check_choice
from ..callback import Callback
from ..loop import Step
from ..trainer import Trainer


def find_trackers(names: Sequence[str] | None) -> list[type[GeneralTracker]]:
    """Return Accelerate's classes for these trackers. Accelerate itself would skip one that is not installed."""
    names = [name for name in names or () if name != "none"]
    for name in names:
        check_choice("--report_to", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise TercetError(f"--report_to {name} needs that library: pip install {name}")
    return [LOGGER_TYPE_TO_CLASS[name] for name in names]


class Tracking(Callback):
    """Feeds one tracker. Runs in rank 0."""

    def __init__(self, tracker_class: type[GeneralTracker], output_dir: str) -> None:
        folder = [Path(output_dir, "runs")] if tracker_class.requires_logging_directory else []
        self.tracker = tracker_class(Path(output_dir).resolve().name, *folder)

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        self.tracker.start()
        options = trainer.run.to_options()
        self.tracker.store_init_configuration(
            {name: value for name, value in options.items() if isinstance(value, int | float | str)}
        )

    def on_log(self, trainer: Trainer, step: Step, line: dict[str, Any]) -> None:
        values = {name: value for name, value in line.items() if name != "step" and value is not None}
        self.tracker.log(values, step=step.number)

    def on_train_end(self, trainer: Trainer, step: Step) -> None:
        self.tracker.finish()
