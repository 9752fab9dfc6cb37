"""Finds what a run starts from: nothing, a pretrained model, a checkpoint, or a model object."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...architectures.stored_model import read_config, read_settings
from ...configuration.base_config import TercetConfig
from ...configuration.family_configs import PRESETS
from ...configuration.heads import Head, head_of, saved_head
from ...configuration.stock_names import own_names
from ...distributed.stages import STAGED_FAMILIES, check_depth
from ...errors import TercetError
from ...hub.download import read_json_file, read_weights
from ...hub.files import pin_revision, split_revision
from ...modeling.backbone.part_files import is_users, saved_class
from ...modeling.backbone.pretrained import TercetPreTrainedModel
from ...options.groups import AUTO, ModelOptions
from ...tasks.needs import EarlierModel
from ...tasks.registry import Origin
from ...tasks.spec import TaskSpec
from ..checkpoints.manager import Checkpoint
from .request import RunRequest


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

    def class_for(self, kind: type[PreTrainedModel]) -> type[PreTrainedModel]:
        """Return the class to train: the user's subclass of the task's class `kind`, if the run starts from one."""
        if (model := self.objects.model) is None:
            return saved_class(vars(self.config), kind) if self.config else kind
        return type(model) if isinstance(model, kind) else kind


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
    if start.is_checkpoint:  # which lacks the n-gram part of the model that its run continues
        with suppress(TercetError):
            first = find_starting_point(request.model, request.task_spec, None, start.objects)
            return find_earlier_model(first, request) if first.config and first.config.ngram_shape else None
    if start.config is None or start.is_checkpoint or (request.model.teacher and request.model.keep_layers == 0):
        return None
    task = request.task_spec
    if request.model.keep_layers or Origin.read(start.config).tercet_task != task.name or start.head not in task.heads:
        return None
    is_in_folder = start.location and Path(start.location).is_dir()
    metrics = read_json_file(str(start.location), "metrics.json") if is_in_folder or start.commit else None
    return EarlierModel(start.config, metrics or {}, _ngram_weights(start) if start.config.ngram_shape else None)


def _ngram_weights(start: StartingPoint) -> dict[str, Tensor]:
    model = start.objects.model
    weights = read_weights(str(start.location)) if model is None else model.state_dict()
    own = {name.removeprefix("ngrams."): one.cpu() for name, one in weights.items() if name.startswith("ngrams.")}
    return {name: one.float().clone() if one.is_floating_point() else one.clone() for name, one in own.items()}


def ngram_defaults(request: RunRequest, start: StartingPoint, earlier: EarlierModel | None) -> dict[str, Any]:
    """Keep a model without layers so. Add no n-gram part to a published recipe, an adapter or a user's subclass."""
    options = request.model
    if options.keep_layers == 0 or (start.config and not start.config.num_hidden_layers):
        return {"keep_layers": 0}
    class_names = (start.config and start.config.architectures) or ()
    is_subclass = len(class_names) > 1 if start.objects.model is None else is_users(type(start.objects.model))
    is_own = is_subclass and start.head in request.task_spec.heads
    adds_none = (options.lora_r or options.recipe == "paper" or is_own) and not (earlier and earlier.ngrams)
    return {"ngrams": False} if adds_none and hasattr(request.task, "ngrams") else {}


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
    shape = (stored or PRESETS[family].get(options.preset or "", {})) | own_names(options.config_overrides or {})
    with suppress(KeyError, TypeError):  # the corpus will choose the depth, or the config will refuse the value
        check_depth(shape.get("num_hidden_layers") or shape["n_layer"], stages)
