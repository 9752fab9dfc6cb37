"""Brings the checkpoints and the run.yaml of earlier releases up to date. No other code knows of those releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...tasks.registry import TASKS, options_of

# How a run behaved before each of these options existed. A new option whose default changes training belongs here.
_BEFORE_THE_OPTION = {
    "balance": False,
    "counted_init": False,
    "fused_kernels": False,
    "holdout": "random",
    "long_texts": "head",
    "lora_alpha": None,
    "lora_r": None,
    "lora_target_modules": None,
    "mlm_probability": 0.15,
    "ngrams": False,
    "sampled_softmax": 1.0,
    "skip_dropout": False,
    "teach_placeholders": False,
    **dict.fromkeys(("batch_examples", "doc_stride", "line_by_line", "max_target_length")),
    **dict.fromkeys(("max_train_samples", "num_beams", "source_prefix")),
}
# What a state.json meant before each of these keys existed.
_BEFORE_THE_KEY = {"reserved_seconds": 0.0, "before": {}, "unscored_examples": 0}


def migrate(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's state.json, or a run.yaml, as this release would have written it.

    A file of options that a user wrote is returned as it is, so that it gets this release's defaults.
    """
    if "format_version" in stored:
        return _BEFORE_THE_KEY | dict(stored) | {"options": _migrate_options(stored["task"], stored["options"])}
    lists_every_option = {"versions", "train_target_file"} <= stored.keys()
    if lists_every_option and str(stored.get("task")) in TASKS:
        return _migrate_options(stored["task"], stored)
    return dict(stored)


def folder_of_logs(checkpoint: Path) -> Path:
    """Return the folder that holds a checkpoint's logs. The first release kept them only in the run's folder."""
    return checkpoint if (checkpoint / "log.jsonl").is_file() else checkpoint.absolute().parent.parent


def _migrate_options(task: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    applicable = options_of(TASKS[task]) if task in TASKS else {}
    options = {name: value for name, value in _BEFORE_THE_OPTION.items() if name in applicable} | dict(stored)
    # The first release chose columns by position. Where that is a tie now, the user must be able to name them.
    if "header" not in options and options.get("columns") is None:
        options.pop("columns", None)
    return options
