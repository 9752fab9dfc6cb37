"""Finds what a run starts from: nothing, a pretrained model, a checkpoint, or a model object.

Resolves `--model_name_or_path auto`, and the start of a student, into a checkpoint and the options that suit it.

MERGED: rewrite this docstring as one idea.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...architectures.stored_model import read_config, read_settings
from ...configuration.base_config import TercetConfig
from ...configuration.family_configs import PRESETS
from ...configuration.heads import Head, head_of, saved_head
from ...data.corpus.scan import CorpusScan
from ...distributed.collectives import run_on_rank_zero
from ...distributed.stages import STAGED_FAMILIES, check_depth
from ...errors import TercetError
from ...hub.download import load_tokenizer, read_json_file, weight_files
from ...hub.files import available_first, pin_revision, split_revision
from ...modeling.backbone.pretrained import TercetPreTrainedModel
from ...options.groups import ModelOptions
from ...tasks.base import EarlierModel, Task
from ...tasks.public_models import AUTO, NEED_STEPS, Start
from ...tasks.registry import TASK_FIELD
from ...tasks.spec import TaskSpec
from ...utils.logging import logger
from ..checkpoints.manager import Checkpoint
from .request import RunRequest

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


@dataclass(frozen=True)
class UserObjects:
    """The model and the tokenizer that a program gave to `tercet.train`."""

    model: PreTrainedModel | None = None
    tokenizer: PreTrainedTokenizerBase | None = None


NO_OBJECTS = UserObjects()


@dataclass(frozen=True)
class StartingPoint:
    family: str
    config: TercetConfig | None = None  # None for a new model
    location: str | None = None  # the folder or Hub name with its weights or, for a model object, its tokenizer
    objects: UserObjects = NO_OBJECTS
    is_pretrained: bool = False  # whether the run fine-tunes. A run that resumes stays what it was.
    is_checkpoint: bool = False
    head: Head | None = None  # None for a new model

    @property
    def commit(self) -> str | None:
        """The commit that the files of a Hub model come from."""
        return split_revision(self.location)[1] if self.location and not self.objects.model else None


def find_starting_point(
    options: ModelOptions, task: TaskSpec, checkpoint: Checkpoint | None, objects: UserObjects
) -> StartingPoint:
    """Read the config of the model to start from, and refuse a family that cannot learn the task."""
    model = objects.model
    if model is not None and not isinstance(model, TercetPreTrainedModel):
        raise TercetError(f"A {type(model).__name__} is no model of tercet's. Pass its name as model_name_or_path.")
    pretrained = options.model_name_or_path if model is None else model.name_or_path or None
    if pretrained and model is None and not checkpoint:
        pretrained = pin_revision(pretrained, options.revision)
    location = str(checkpoint.folder) if checkpoint else pretrained
    config = head = None
    if model is not None and not checkpoint:
        config, head = model.config, head_of(type(model))
    elif location:
        config = read_config(location)
        head = saved_head(read_settings(location).get("architectures"), config.family)
    family = config.family if config else options.family or task.families[0]
    if family not in task.families:
        raise TercetError(f"This task needs a {' or '.join(task.families)} model, not a {family} model.")
    return StartingPoint(family, config, location, objects, pretrained is not None, checkpoint is not None, head)


def find_earlier_model(start: StartingPoint, request: RunRequest) -> EarlierModel | None:
    """Return the model that the run starts from, if tercet trained it for the same task and the run keeps it whole."""
    if start.config is None or start.is_checkpoint or request.model.keep_layers:
        return None
    task = request.task_spec
    if getattr(start.config, TASK_FIELD, None) != task.name or start.head not in task.heads:
        return None
    is_in_folder = start.location and Path(start.location).is_dir()
    metrics = read_json_file(str(start.location), "metrics.json") if is_in_folder or start.commit else None
    return EarlierModel(start.config, metrics or {})


def check_pipeline_stages(request: RunRequest) -> None:
    """Refuse --pipeline_stages for a model that cannot have them, as far as is known before any data is read."""
    stages = request.runtime.pipeline_stages
    options = request.model
    if stages == 1:
        return
    family = options.family or request.task_spec.families[0]
    if family not in STAGED_FAMILIES:
        raise TercetError(f"--pipeline_stages takes BERT and GPT, not {family}. Shard it with --fsdp instead.")
    if request.optimization.frozen_layers:
        raise TercetError("--frozen_layers cannot be combined with --pipeline_stages. Shard with --fsdp instead.")
    name = options.model_name_or_path
    stored = read_json_file(pin_revision(name, options.revision), "config.json") if name and name != AUTO else None
    shape = (stored or PRESETS[family].get(options.preset or "", {})) | (options.config_overrides or {})
    with suppress(KeyError, TypeError):  # the corpus will choose the depth, or the config will refuse the value
        check_depth(shape.get("num_hidden_layers") or shape["n_layer"], stages)
