"""What the user asked of a run, parsed and checked once, whether it came as flags, from a file or as keywords."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...errors import TercetError
from ...options.consent import confirm_parts
from ...options.fields import make_group, without_none
from ...options.groups import (
    DataOptions,
    ModelOptions,
    OptimizationOptions,
    OutputOptions,
    RuntimeOptions,
    TokenizerOptions,
)
from ...options.validation import check_combinations, require_training_data, with_language_columns
from ...options.values import parse_values, read_options_file
from ...tasks.registry import ALL_OPTIONS, check_options_apply, find_task
from ...tasks.spec import TaskSpec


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
    if "options" in given:
        path = given.pop("options")
        written = read_options_file(path)
        if "parts" not in given:  # which replace the file's
            confirm_parts([written], None, path)
        given = written | given
        given.pop("task", None)  # a run.yaml names it for its reader
    values = parse_values(given, ALL_OPTIONS)
    if not values.get("resume_from_checkpoint"):
        require_training_data(values)
    if not values.get("output_dir"):
        raise TercetError("--output_dir is required.")
    task_spec = find_task(task)
    check_options_apply(task_spec, values)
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
