"""The model of a run: a new one, or a pretrained one with the task's head."""

from dataclasses import fields
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from torch import nn
from transformers import PreTrainedModel

from ..architectures.stored_model import StoredModel
from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import CONFIGS
from ..configuration.presets import preset_fields
from ..errors import TercetError
from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.backbone.weight_init import build_on_meta
from ..utils.logging import logger
from . import recipes, sizing
from .option_values import refuse_unknown
from .options import SHORTEST_INPUT, TrainingOptions
from .tasks.task import Task


def new_model(task: Task, family: str, work: sizing.Workload, of_data: dict[str, Any]) -> PreTrainedModel:
    """Without weights yet. In rising precedence: the published architecture, the recipe, the preset, the overrides."""
    options = task.options
    overrides = _overrides(options, CONFIGS[family], of_data["vocab_size"])
    shaped = any(name.endswith(("hidden_size", "intermediate_size", "_layers", "_heads")) for name in overrides)
    if options.recipe == "fast" and options.preset is None and not shaped:
        overrides = sizing.below_tiny(family, work) | overrides
    options.fill(preset=sizing.choose_preset(family, work))
    preset = preset_fields(family, options.preset or "")
    shape = preset | overrides
    _config(CONFIGS[family], shape)  # refuses a bad shape before anything is derived from it
    options.fill(max_seq_length=shape.get("max_position_embeddings", task.default_length(shape["hidden_size"])))
    shape.setdefault("max_position_embeddings", options.max_seq_length)
    parts = recipes.fast_architecture(family, of_data | shape, options, work) if options.recipe == "fast" else {}
    if options.recipe == "fast":  # recorded in full, so that run.yaml pins the recipe
        options.config_overrides = (
            {name: parts[name] for name in parts if name not in preset} | task.architecture() | overrides
        )
    config = _config(CONFIGS[family], parts | task.architecture() | of_data | shape)
    _settle_length(options, config)
    return build_on_meta(task.model_class(family), config)


def adapted_config(task: Task, start: TercetConfig, of_data: dict[str, Any], tokens: int = 0) -> TercetConfig:
    options, kind = task.options, type(start)
    config = _config(kind, start.to_dict() | of_data | _overrides(options, kind, tokens))
    stretched = config.max_position_embeddings > start.max_position_embeddings  # then that is the length that is meant
    usual = config.max_position_embeddings if stretched else task.default_length(config.hidden_size)
    options.fill(max_seq_length=min(usual, config.max_position_embeddings))
    _settle_length(options, config)
    return config


def pretrained_model(task: Task, source: StoredModel, task_fields: dict[str, Any]) -> PreTrainedModel:
    tokenizer, family = task.tokenizer, source.config.family
    config = adapted_config(task, source.config, {"pad_token_id": tokenizer.pad_token_id} | task_fields, len(tokenizer))
    if config.max_position_embeddings > source.config.max_position_embeddings:
        tokenizer.model_max_length = config.max_position_embeddings
    model = source.build(task.model_class(family), config, new_head=True)
    if len(tokenizer) > config.vocab_size:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        _start_at_mean(model, source.config.vocab_size)
    return model


def freeze(model: PreTrainedModel, options: TrainingOptions) -> None:
    """The backward pass then ends above the frozen layers, unless added tokens still need their embeddings."""
    stack, count = model.base_model, options.frozen_layers
    if not count:
        return
    if count > len(stack.layers):
        raise TercetError(f"--frozen_layers is {count}, but the model has {len(stack.layers)} layers.")
    logger.info(f"The lowest {count} of {len(stack.layers)} layers stay as they are (--frozen_layers).")
    embeddings = [module for name, module in stack.named_children() if name.startswith("embed_")]
    frozen = nn.ModuleList([*embeddings, *stack.layers[:count]]).requires_grad_(False)
    stack.embed_tokens.requires_grad_(bool(options.add_tokens))
    for module in frozen.modules():  # what learns nothing needs no regularizing
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        elif isinstance(module, MultiHeadAttention):
            module.dropout = 0.0


def _start_at_mean(model: PreTrainedModel, known: int) -> None:
    """New tokens start around the average token, so that they do not disturb what the model predicts."""
    tables = [table for table in (model.get_input_embeddings(), model.get_output_embeddings()) if table is not None]
    for weight in {parameter for table in tables for parameter in table.parameters()}:
        weight.data[known:] += weight.data[:known].mean(0)


def _overrides(options: TrainingOptions, kind: type[TercetConfig], tokens: int) -> dict[str, Any]:
    overrides = options.config_overrides or {}
    refuse_unknown("field in --config_overrides", overrides, [spec.name for spec in fields(kind)])
    if overrides.get("vocab_size", tokens) < tokens:
        raise TercetError(f"The tokenizer has {tokens} tokens. To change that, use --vocab_size.")
    return overrides


def _config(kind: type[TercetConfig], values: dict[str, Any]) -> TercetConfig:
    try:
        return kind(**values)
    except StrictDataclassError as error:
        raise TercetError(f"In --config_overrides: {' '.join(str(error).split())}") from error


def _settle_length(options: TrainingOptions, config: TercetConfig) -> None:
    length, table = options.max_seq_length or 0, config.max_position_embeddings
    if length < SHORTEST_INPUT:
        raise TercetError(f"max_position_embeddings must be at least {SHORTEST_INPUT} for training, not {table}.")
    if length > table and config.position_encoding in ("learned", "sinusoidal"):
        raise TercetError(
            f"--max_seq_length {length} exceeds the model's position table of {table}. "
            f"To stretch it, pass --config_overrides max_position_embeddings={length}."
        )
    config.max_position_embeddings = max(length, table)
    if config.family != "seq2seq":  # whose examples are whole sentences, usually far shorter than the limit
        config.trained_length = length
