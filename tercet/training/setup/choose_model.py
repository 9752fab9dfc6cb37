"""Chooses a run's model: its class, its config, the length of its inputs and, for a new one, its size."""

import math
from dataclasses import fields, replace
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from transformers import PreTrainedTokenizerBase

from ...architectures.auto_classes import model_class
from ...configuration.base_config import TercetConfig, one_stack
from ...configuration.family_configs import CONFIGS, SIZES, preset_fields
from ...errors import TercetError
from ...modeling.backbone.part_files import is_users
from ...modeling.flops import FLOPS_PER_WEIGHT, TokenFlops
from ...options.fields import refuse_unknown, with_defaults
from ...options.groups import MIN_SEQ_LENGTH, ModelOptions, OptimizationOptions
from ...tasks.known_labels import knows_most
from ...tasks.needs import ModelNeeds
from ...tasks.spec import FINE_TUNE, FROZEN, HEAD_FIRST, TaskSpec
from ...tokenization.tokenizer_classes import TercetWordPieceTokenizer
from .model import ModelSpec
from .recipes import FAMILY_DEFAULTS, FamilyDefaults, Shape
from .starting_point import StartingPoint
from .workload import Workload

_SIZE_FIELDS = ("hidden_size", "intermediate_size", "_layers", "_heads")  # as the ends of their names
_MIN_CORPUS_TOKENS = {"tiny": 0, "small": 5e6, "base": 1e8, "large": 5e9}
_LENGTH_WITHOUT_ENCODER = 512
_TOKENS_PER_WEIGHT = 20  # that a model should see to repay its size (Hoffmann et al. 2022)


def choose_preset(family: str, workload: Workload) -> str:
    """Return the largest size that the corpus can feed and the time limit can train."""
    for size in reversed(SIZES):
        has_data = workload.tokens >= _MIN_CORPUS_TOKENS[size]
        if has_data and _is_affordable(preset_fields(family, size), _TOKENS_PER_WEIGHT, workload):
            return size
    return "tiny"


def shrink_below_tiny(family: str, workload: Workload) -> Shape:
    """Return the fields to change in the preset `tiny`, if the time limit is too short even for that."""
    defaults = FAMILY_DEFAULTS[family]
    for changes in defaults.below_tiny:
        if _is_affordable(preset_fields(family, "tiny") | changes, defaults.tokens_per_small_weight, workload):
            return changes
    return defaults.below_tiny[-1]


def fast_architecture(family: str, shape: Shape, options: OptimizationOptions, workload: Workload) -> Shape:
    """Return the config fields of the recipe `fast` for a model of this shape."""
    defaults = FAMILY_DEFAULTS[family]
    fields = dict(defaults.fast_architecture)
    width = shape["hidden_size"]
    if fields.get("feed_forward") == "gated":  # three matrices in the room of two
        fields["intermediate_size"] = 8 * math.ceil(width / 3)
    if "scale_residual_init" not in shape:  # each block starts as the identity, so its other matrices can start large
        fields |= {"scale_residual_init": False, "zero_residual_init": True, "initializer_range": 0.7 / width**0.5}
    return fields | {"dropout": _dropout(defaults, workload.tokens_seen(shape, options) / workload.tokens)}


def _dropout(defaults: FamilyDefaults, epochs: float) -> float:
    """Choose the dropout rate. Dropout pays only on repeated data, and pays more the more often the data repeats."""
    if epochs <= defaults.epochs_without_dropout:
        return 0.0
    return defaults.long_run_dropout if epochs > 4 * defaults.epochs_without_dropout else 0.1


def _is_affordable(shape: Shape, tokens_per_weight: float, workload: Workload) -> bool:
    flops_per_token = TokenFlops.of_shape(shape).in_blocks()
    tokens = tokens_per_weight * flops_per_token / FLOPS_PER_WEIGHT
    return workload.flops_budget is None or tokens * flops_per_token <= workload.flops_budget


def choose_model(
    task: TaskSpec,
    options: ModelOptions,
    optimization: OptimizationOptions,
    start: StartingPoint,
    needs: ModelNeeds,
    tokenizer: PreTrainedTokenizerBase | None,
    workload: Workload,
) -> ModelSpec:
    """Design a new model, adapt a pretrained one to the task, or take that of a checkpoint as it is."""
    token_fields = _token_fields(tokenizer, start)
    vocabulary = 0 if tokenizer is None else len(tokenizer)
    if needs.head_fitter and not (start.is_pretrained and start.family == "bert"):
        method = HEAD_FIRST if needs.head_fitter.takes_steps else FROZEN
        raise TercetError(f"--method {method} needs a pretrained encoder, such as --model_name_or_path auto.")
    if options.keep_layers == 0:
        return _without_encoder(options, start, needs, token_fields, vocabulary)
    if start.config is None:
        needs = replace(needs, config_fields=token_fields | needs.config_fields)
        config, options = design_config(options, optimization, start.family, needs, workload)
    elif start.is_checkpoint:
        config = start.config
    else:
        overrides = checked_overrides(options, start.family, vocabulary) | _kept_layers(options, start.config)
        options = replace(options, revision=start.commit)
        config, options = adapt_config(options, start.config, token_fields | needs.config_fields | overrides, needs)
    kind = start.class_for(model_class(start.family, needs.head))
    if needs.head_fitter and not needs.head_fitter.takes_steps and is_users(kind.forward):
        raise TercetError(f"--method {FROZEN} does not train the loss of a {kind.__name__}. Pass --method {FINE_TUNE}.")
    scores_start = start.is_pretrained and (task.scores_start or _keeps_head(start, needs, config, options))
    return ModelSpec(kind, config, options, start, vocabulary, token_fields, scores_start)


def _without_encoder(
    options: ModelOptions, start: StartingPoint, needs: ModelNeeds, token_fields: Shape, vocabulary: int
) -> ModelSpec:
    """Specify a model that takes only its tokenizer from the start. Its encoder is an empty shell."""
    if needs.calibrator is None or start.config is None:
        raise TercetError("--keep_layers 0 leaves only a classifier's n-gram part. This task needs at least 1 layer.")
    shape = one_stack(1, 2, 1, vocab_size=vocabulary, position_encoding="none")
    options = with_defaults(options, {"max_seq_length": _LENGTH_WITHOUT_ENCODER})
    values = shape | {"max_position_embeddings": options.max_seq_length} | token_fields | needs.config_fields
    config = _config_for_length(start.family, values, options)
    start = StartingPoint(start.family, location=start.location, is_pretrained=True)
    return ModelSpec(model_class(start.family, needs.head), config, options, start, vocabulary, token_fields, False)


def _keeps_head(start: StartingPoint, needs: ModelNeeds, config: TercetConfig, options: ModelOptions) -> bool:
    """Return whether the model starts with a trained head for the task, on the layers that the head was trained on."""
    if start.config is None or start.head is not needs.head or options.keep_layers:
        return False
    return knows_most(start.config.id2label.values(), config.id2label.values())


def design_config(
    options: ModelOptions, optimization: OptimizationOptions, family: str, needs: ModelNeeds, workload: Workload
) -> tuple[TercetConfig, ModelOptions]:
    """Make the config of a new model. Also returns `options` with all that was chosen, so that run.yaml pins it.

    In rising precedence, the fields come from: the published architecture, the recipe, the task, the preset, the user.
    """
    is_fast = options.recipe == "fast"
    overrides = checked_overrides(options, family, needs.config_fields["vocab_size"])
    if is_fast and options.preset is None and not any(name.endswith(_SIZE_FIELDS) for name in overrides):
        overrides = shrink_below_tiny(family, workload) | overrides
    preset_name = options.preset or choose_preset(family, workload)
    preset = preset_fields(family, preset_name)
    shape = preset | overrides
    _make_config(family, shape)  # refuses a bad shape before anything is derived from it
    usual_length = shape.get("max_position_embeddings", _default_length(needs, shape["hidden_size"]))
    options = with_defaults(options, {"preset": preset_name, "max_seq_length": usual_length})
    shape = {"max_position_embeddings": options.max_seq_length} | shape

    recipe = fast_architecture(family, needs.config_fields | shape, optimization, workload) if is_fast else {}
    if is_fast:
        from_recipe = {name: value for name, value in recipe.items() if name not in preset}
        options = replace(options, config_overrides=from_recipe | needs.architecture | overrides)
    return _config_for_length(family, recipe | needs.architecture | needs.config_fields | shape, options), options


def adapt_config(
    options: ModelOptions, pretrained: TercetConfig, changes: Shape, needs: ModelNeeds
) -> tuple[TercetConfig, ModelOptions]:
    """Make the config of a pretrained model with `changes`. Also returns `options` with the length that was chosen."""
    values = pretrained.to_dict() | changes | {"ngram_shape": None}  # the encoder learns without an n-gram part
    config = _make_config(pretrained.family, values)
    positions = config.max_position_embeddings
    if positions > pretrained.max_position_embeddings:  # a user who stretches the table means to use all of it
        usual_length = positions
    else:
        usual_length = min(positions, _default_length(needs, config.hidden_size))
    options = with_defaults(options, {"max_seq_length": usual_length})
    return _config_for_length(pretrained.family, values, options), options


def _kept_layers(options: ModelOptions, pretrained: TercetConfig) -> Shape:
    if not (count := options.keep_layers):
        return {}
    if pretrained.is_encoder_decoder:
        raise TercetError("--keep_layers takes a BERT or a GPT, not an encoder-decoder.")
    if count > pretrained.num_hidden_layers:
        raise TercetError(f"--keep_layers is {count}, but the model has {pretrained.num_hidden_layers} layers.")
    windowed = pretrained.window_layers
    return {"num_hidden_layers": count} | (
        {"window_layers": [one for one in windowed if one < count]} if windowed else {}
    )


def _default_length(needs: ModelNeeds, width: int) -> int:
    return needs.default_length or min(1024, max(128, width))


def _token_fields(tokenizer: PreTrainedTokenizerBase | None, start: StartingPoint) -> Shape:
    """Return the config fields that follow from the tokenizer. A model that exists keeps its size."""
    if tokenizer is None:
        return {}
    values = {"pad_token_id": tokenizer.pad_token_id}
    if start.is_pretrained:
        # The config of a GPT-2 or BART with BERT's tokenizer often has the English original's ids.
        if start.config and start.family != "bert" and isinstance(tokenizer, TercetWordPieceTokenizer):
            values["eos_token_id"] = tokenizer.eos_token_id
            if (start.config.bos_token_id or 0) >= start.config.vocab_size:
                values["bos_token_id"] = tokenizer.bos_token_id
        return values
    bos_is_eos = FAMILY_DEFAULTS[start.family].bos_is_eos
    values["bos_token_id"] = tokenizer.eos_token_id if bos_is_eos else tokenizer.bos_token_id
    values["eos_token_id"] = tokenizer.eos_token_id
    if CONFIGS[start.family].is_encoder_decoder:
        values["decoder_start_token_id"] = tokenizer.bos_token_id
    if start.config is None:
        values["vocab_size"] = len(tokenizer)
    return values


def checked_overrides(options: ModelOptions, family: str, vocabulary: int) -> Shape:
    overrides = CONFIGS[family].own_fields(options.config_overrides or {})
    refuse_unknown("field in --config_overrides", overrides, [field.name for field in fields(CONFIGS[family])])
    if overrides.get("vocab_size", vocabulary) < vocabulary:
        raise TercetError(f"The tokenizer has {vocabulary} tokens. To change that, use --vocab_size.")
    return overrides


def _make_config(family: str, values: dict[str, Any]) -> TercetConfig:
    try:
        return CONFIGS[family](**values)
    except StrictDataclassError as error:
        raise TercetError(f"In --config_overrides: {' '.join(str(error).split())}") from error


def _config_for_length(family: str, values: Shape, options: ModelOptions) -> TercetConfig:
    """Make the config of a model that is trained on inputs of `options.max_seq_length` tokens."""
    config = _make_config(family, values)
    length = options.max_seq_length or 0
    positions = config.max_position_embeddings
    if length < MIN_SEQ_LENGTH:
        raise TercetError(f"max_position_embeddings must be at least {MIN_SEQ_LENGTH} for training, not {positions}.")
    if length > positions and config.position_encoding in ("learned", "sinusoidal"):
        raise TercetError(
            f"--max_seq_length {length} exceeds the model's position table of {positions}. "
            f"To stretch the table, pass --config_overrides max_position_embeddings={length}."
        )
    if config.rope_type != "dynamic":  # whose scaling starts at this length
        config.max_position_embeddings = max(length, positions)
    if not config.is_encoder_decoder:  # whose examples are whole sentences, usually far shorter than the limit
        config.trained_length = length
    return config
