"""Parses and checks what the user asked of a run: flags, a file or keywords, and what a resumed run inherits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...errors import TercetError
from ...options.fields import OnResume, make_group, parse_values, read_options_file, rules_of, without_none
from ...options.groups import (
    AUTO,
    BATCH_SIZES,
    LIMITS,
    DataOptions,
    ModelOptions,
    OptimizationOptions,
    OutputOptions,
    RuntimeOptions,
    TokenizerOptions,
)
from ...options.stock_flags import ADVICE, STOCK_FLAGS, with_stock_meanings
from ...options.validation import check_combinations, confirm_parts, require_training_data, with_language_columns
from ...tasks.registry import ALL_OPTIONS, check_options_apply, find_task
from ...tasks.spec import TaskSpec
from ...utils.logging import logger
from ..checkpoints.manager import Checkpoint
from ..checkpoints.migrate import migrate


@dataclass(frozen=True)
class RunRequest:
    task_spec: TaskSpec
    values: Mapping[str, Any]  # the options that have been set, flat. The groups below are views of these.
    data: DataOptions
    task: Any  # an instance of `task_spec.options`
    tokenizer: TokenizerOptions
    model: ModelOptions
    optimization: OptimizationOptions
    runtime: RuntimeOptions
    output: OutputOptions

    @classmethod
    def from_values(cls, task_spec: TaskSpec, values: Mapping[str, Any]) -> Self:
        """Sort flat values, which have been parsed already, into the groups."""
        values = without_none({**values, **task_spec.fixed_options})
        return cls(
            task_spec,
            values,
            data=make_group(DataOptions, values),
            task=make_group(task_spec.options, values),
            tokenizer=make_group(TokenizerOptions, values),
            model=make_group(ModelOptions, values),
            optimization=make_group(OptimizationOptions, values),
            runtime=make_group(RuntimeOptions, values),
            output=make_group(OutputOptions, values),
        )

    def updated(self, values: Mapping[str, Any]) -> Self:
        return self.from_values(self.task_spec, {**self.values, **values})

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Return the request with `defaults` for the options that have not been set."""
        return self.from_values(self.task_spec, {**defaults, **self.values})


def parse_request(task: str, keywords: Mapping[str, Any], has_model_object: bool = False) -> RunRequest:
    """Parse and check the options of `tercet.train`. The keyword `options` names a file, whose values come second."""
    given = without_none(keywords)
    written = {}
    if "options" in given:
        path = given.pop("options")
        written = read_options_file(path, migrate)
        if "parts" not in given:  # which replace the file's
            confirm_parts([written], None, path)
        written.pop("task", None)  # a run.yaml names it for its reader
        if given.keys() & BATCH_SIZES:
            written = {name: value for name, value in written.items() if name not in BATCH_SIZES}
    task_spec = find_task(task)
    for name in ADVICE.keys() & (written | given):
        raise TercetError(f"tercet has no --{name}. {ADVICE[name]}")
    known = ALL_OPTIONS | STOCK_FLAGS
    values = with_stock_meanings(task, parse_values(written | given, known), written.keys() - given.keys())
    values = parse_values(values, known)
    if not values.get("resume_from_checkpoint"):
        require_training_data(values)
    if not values.get("output_dir"):
        raise TercetError("--output_dir is required.")
    check_options_apply(task_spec, {name: value for name, value in values.items() if name in ALL_OPTIONS})
    if has_model_object:
        _check_for_model_object(values)
    else:
        check_combinations(values)
    return RunRequest.from_values(task_spec, with_language_columns(values))


def _check_for_model_object(values: Mapping[str, Any]) -> None:
    for name in ("model_name_or_path", "preset", "family", "config_overrides", "keep_layers"):
        if values.get(name):
            raise TercetError(f"{name} cannot be combined with a model object, which already decides it.")
    check_combinations(values, satisfied=("frozen_layers", "lora_r"))


_TRAINING_DATA = ("train_file", "train_target_file", "dataset_name")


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
    saved = checkpoint.state["options"]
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
    # A LoRA run compares the weights of its base model, so that model may have moved.
    is_base_model = name == "model_name_or_path" and checkpoint.state["options"].get("lora_r")
    if name not in request.values or is_base_model:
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
