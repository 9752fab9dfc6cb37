"""`--report_to`: the lines of log.jsonl, for Accelerate's trackers too."""

from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

from ..errors import TercetError, check_choice
from .options import TrainingOptions


def tracker_settings(options: TrainingOptions) -> dict[str, Any]:
    """For `Accelerator`, which by itself passes over a tracker that is not installed."""
    names = [name for name in options.report_to or () if name != "none"]
    for name in names:
        check_choice("--report_to", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise TercetError(f"--report_to {name} needs that library: pip install {name}")
    return {"log_with": names, "project_dir": Path(options.output_dir, "runs")} if names else {}


def start_trackers(accelerator: Accelerator, options: TrainingOptions) -> None:
    settings = {name: value for name, value in options.recorded().items() if isinstance(value, int | float | str)}
    accelerator.init_trackers(Path(options.output_dir).resolve().name, settings)
