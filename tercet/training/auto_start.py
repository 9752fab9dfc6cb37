"""Resolves `--model_name_or_path auto`, and the start of a student, into a checkpoint and the options that suit it."""

import math
import time
from collections.abc import Sequence
from typing import Any

from ..architectures.stored_model import read_config
from ..data.corpus.scan import CorpusScan
from ..distributed.collectives import run_on_rank_zero
from ..errors import TercetError
from ..hub.download import load_tokenizer, weight_files
from ..tasks.base import Task
from ..tasks.public_models import AUTO, NEED_STEPS, Start
from ..utils.hub_files import available_first
from ..utils.logging import logger
from .arguments.request import RunRequest

_STUDENT_DEPTH = 1 / 3  # of the teacher's


def choose_start(
    request: RunRequest, task: Task[Any], scan: CorpusScan, flops_budget: float | None
) -> tuple[RunRequest, float]:
    """Return the request with the checkpoint that `auto` stands for, and the seconds that its download took."""
    options = request.model
    if any(name.endswith("dropout") for name in options.config_overrides or ()):  # the user's own rates hold
        request = request.with_defaults({"skip_dropout": False})
    if options.teacher and not (options.model_name_or_path or options.preset or options.config_overrides):
        layers = max(1, round(_STUDENT_DEPTH * read_config(options.teacher).num_hidden_layers))
        hurried = task.hurried_student_options(scan) if flops_budget else {}
        return request.with_defaults({"model_name_or_path": options.teacher, "keep_layers": layers} | hurried), 0.0
    if options.model_name_or_path != AUTO:
        return request, 0.0
    languages = request.output.languages or ()
    must_take_steps = request.values.keys() & NEED_STEPS
    language = languages[0] if len(languages) == 1 else None
    starts = task.choose_starts(scan, language, flops_budget or math.inf, bool(must_take_steps))
    if not starts:
        raise TercetError(f"--model_name_or_path {AUTO} has no checkpoint for {request.task_spec.name}. Name a model.")
    began = time.monotonic()
    name, chosen = run_on_rank_zero(_first_available, starts)
    if options.keep_layers or request.optimization.frozen_layers is not None or request.runtime.pipeline_stages > 1:
        chosen.pop("frozen_layers", None)  # it was chosen for another depth
    return request.with_defaults(chosen).updated({"model_name_or_path": name}), time.monotonic() - began


def _first_available(starts: Sequence[Start]) -> tuple[str, dict[str, Any]]:
    """Download the checkpoints in turn until one arrives. Returns its name and its options."""
    order = available_first([model.name for model, _ in starts])
    for model, options in sorted(starts, key=lambda start: order.index(start[0].name)):
        try:
            read_config(model.name)
            load_tokenizer(model.name)
            weight_files(model.name)
        except TercetError as error:
            logger.warning(f"Cannot use {model.name}: {error}")
            continue
        flags = "".join(f" --{name} {str(value).lower()}" for name, value in options.items() if value)
        logger.info(
            f"Chose {model.name} ({model.million_parameters} million parameters, licence {model.licence})"
            f"{' with' + flags if flags else ''}."
        )
        return model.name, dict(options)
    raise TercetError(
        f"None of the checkpoints for --model_name_or_path {AUTO} could be downloaded. Check the connection, "
        "set HF_ENDPOINT to a mirror of the Hub, or give a model's folder."
    )
