"""Decides whether a run may resume from a checkpoint, and under which options."""

from typing import Any

from ...errors import TercetError
from ...options.fields import OnResume, rules_of, without_none
from ...options.groups import LIMITS
from ...options.validation import require_training_data
from ...tasks.public_models import AUTO
from ...tasks.registry import ALL_OPTIONS, options_of
from ...utils.logging import logger
from ..checkpoints.manager import Checkpoint
from .request import RunRequest

_TRAINING_DATA = ("train_file", "train_target_file", "dataset_name")
_LORA_OPTIONS = ("lora_r", "lora_alpha", "lora_target_modules")  # a checkpoint that does not list them had no adapters


def merge_resumed(request: RunRequest, checkpoint: Checkpoint | None) -> RunRequest:
    """Take the options that the user left out from the checkpoint, so that newer defaults change nothing."""
    if checkpoint is None:
        if request.output.resume_from_checkpoint:
            require_training_data(request.values)
            logger.info(f"{request.output.output_dir} has no checkpoint yet, so the run starts at the beginning.")
        return request

    saved_task = checkpoint.state["task"]
    if saved_task != request.task_spec.name:
        raise TercetError(f"{checkpoint.folder} is from a {saved_task} run, not a {request.task_spec.name} one.")
    earlier = {name: rules_of(option).earlier for name, option in options_of(request.task_spec).items()}
    saved = without_none(earlier) | dict.fromkeys(_LORA_OPTIONS) | checkpoint.state["options"]
    if request.model.model_name_or_path == AUTO:  # the checkpoint records what that stood for
        request = request.updated({"model_name_or_path": saved["model_name_or_path"]})
    for name, before in saved.items():
        _check_change(name, before, request, checkpoint)
    merged = request.with_defaults({name: saved[name] for name in _inherited_names(request, saved)})
    merged = merged.updated({"config_overrides": saved["config_overrides"]})  # which also holds the recipe's fields
    if merged.data.train_file is None and merged.data.dataset_name is None:
        raise TercetError("That run was given its data in Python. Pass the data again, as train_file.")
    logger.info(f"Resuming from {checkpoint.folder}")
    return merged


def _inherited_names(request: RunRequest, saved: dict[str, Any]) -> set[str]:
    """Return the saved options that still hold. New limits replace all old ones, and new data all old data."""
    inheritable = OnResume.FIXED, OnResume.FREE, OnResume.LIMIT
    names = {name for name in saved if rules_of(ALL_OPTIONS[name]).on_resume in inheritable}
    if any(request.values.get(name, saved[name]) != saved[name] for name in LIMITS):
        names -= {*LIMITS, "patience"}
    if "train_file" in request.values or "dataset_name" in request.values:
        names -= set(_TRAINING_DATA)
    return names


def _check_change(name: str, before: Any, request: RunRequest, checkpoint: Checkpoint) -> None:
    rule = rules_of(ALL_OPTIONS[name]).on_resume
    now = request.values.get(name, ALL_OPTIONS[name].default)
    if rule is OnResume.FROM_LAUNCH and now != before:
        logger.info(f"--{name} was {before} in that run, and is {now} in this one.")
    # The first release chose columns by position. Where that is a tie now, the user must be able to name them.
    names_guessed_columns = name == "columns" and before is None and "header" not in checkpoint.state["options"]
    # A LoRA run compares the weights of its base model, so that model may have moved.
    is_base_model = name == "model_name_or_path" and checkpoint.state["options"].get("lora_r")
    if name not in request.values or names_guessed_columns or is_base_model:
        return
    if rule is OnResume.LIMIT and before is not None and now < before:
        raise TercetError(f"--{name} was {before:g}, and a resumed run may be longer but not shorter.")
    if rule is OnResume.FIXED and now != before:
        repeats_some_fields = isinstance(now, dict) and now.items() <= (before or {}).items()
        if not repeats_some_fields:
            raise TercetError(f"--{name} was {before} in {checkpoint.folder}, and cannot change to {now} on resuming.")


def check_same_data(digests: list[str], checkpoint: Checkpoint | None) -> None:
    """Refuse to resume on other data. The files may have moved."""
    if checkpoint is None:
        return
    splits = ("training", "--train_file"), ("validation", "--validation_file")
    for (split, option), now, before in zip(splits, digests, checkpoint.state["data"], strict=True):
        if now != before:
            raise TercetError(
                f"The {split} data ({option}) is not what {checkpoint.folder} was made with. "
                "To train that model on other data, pass the folder as --model_name_or_path."
            )
