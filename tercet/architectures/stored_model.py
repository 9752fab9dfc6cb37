"""Loads a pretrained model, tercet's or a stock one, into one of tercet's classes. Every weight must fit."""

import copy
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import CONFIGS
from ..configuration.heads import MASKED_LM, PRETRAINING, Head, head_of, saved_head
from ..errors import TercetError
from ..hub.download import (
    GENERATOR_TYPES,
    ModelArgument,
    check_model_object,
    has_tokenizer,
    is_generator_with_bert_tokenizer,
    load_tokenizer,
    quiet_loading,
    read_json_file,
    read_weights,
)
from ..modeling.backbone.part_files import is_users, saved_class
from ..modeling.backbone.weight_init import build_on_meta
from ..storage.code_checksums import warn_of_edited_code
from ..utils.logging import logger
from .architecture import Architecture
from .auto_classes import model_class
from .registry import ARCHITECTURES
from .sentence_modules import read_sentence_fields

_MODES = ("do_sample", "num_beams", "use_cache", "return_dict_in_generate")  # other settings are valid only with these
OUR_CONFIGS = {config.model_type: config for config in CONFIGS.values()}
_LABEL_WEIGHTS = ("classifier.", "score.")
_HEAD_WEIGHTS = (
    *("model.pooler.", "pooler.", "pre_classifier.", "head_transform.", "lm_head.", "nsp_head."),
    *("discriminator_predictions.", "ngrams.", *_LABEL_WEIGHTS),
)
_ORIGINAL_BERT_FIELDS = {"attention_probs_dropout_prob", "type_vocab_size"}


def read_config(name: str) -> TercetConfig:
    """Read the config of a folder or a Hub model, or a config file, as tercet's config."""
    settings = read_settings(name)
    model_type = settings.get("model_type")
    if model_type in OUR_CONFIGS:
        config = OUR_CONFIGS[model_type].from_dict(settings)
    else:
        settings |= _bert_token_ids(name)
        config = _architecture(name, model_type).read_config(AutoConfig.for_model(**settings))
    if config.family == "bert" and not Path(name).is_file():
        config.update(read_sentence_fields(name, config.max_position_embeddings))
    return config


@dataclass
class StoredModel:
    """Holds a pretrained model's config and weights under tercet's names. `build` makes a model with any head."""

    name: str  # for messages; if the model was read from files, its folder or Hub name
    config: TercetConfig
    weights: dict[str, Tensor]
    head: Head
    generation_settings: dict[str, Any] | None = None  # None means that the model's files hold them

    @classmethod
    def of(cls, model: ModelArgument) -> Self:
        """Read a folder or a Hub model, or copy a loaded model."""
        return cls.open(os.fspath(model)) if isinstance(model, str | os.PathLike) else cls.from_model(model)

    @classmethod
    def open(cls, name: str) -> Self:
        """Read a model from a folder or from the Hub."""
        settings = read_settings(name)
        config = read_config(name)
        weights = read_weights(name)
        if settings["model_type"] in OUR_CONFIGS:
            head = saved_head(settings.get("architectures"), config.family)
            warn_of_edited_code(name, config.part_files)
        else:
            architecture = ARCHITECTURES[settings["model_type"]]
            weights = architecture.import_weights(weights, config)
            head = architecture.head(settings.get("architectures"))
        if settings.get("head_is_unknown") and "head_transform.dense.weight" in weights:
            head = MASKED_LM
        if head is MASKED_LM and "nsp_head.weight" in weights:  # BERT's files hold one more head than they declare
            head = PRETRAINING
        return cls(name, config, weights, head)

    @classmethod
    def from_model(cls, model: PreTrainedModel) -> Self:
        """Copy a loaded model, tercet's or a stock one. Training the copy leaves `model` unchanged."""
        check_model_object(model)
        name = model.name_or_path or type(model).__name__
        model_type = model.config.model_type
        weights = {key: tensor.to("cpu", copy=True) for key, tensor in model.state_dict().items()}
        if model_type in OUR_CONFIGS:
            config = OUR_CONFIGS[model_type].from_dict(model.config.to_dict())
            config.name_or_path = ""
            head = head_of(type(model))
            if is_users(type(model)):
                config.architectures = [type(model).__name__, model_class(config.family, head).__name__]
        else:
            architecture = _architecture(name, model_type)
            config = architecture.read_config(model.config)
            weights = architecture.import_weights(weights, config)
            head = architecture.head([type(model).__name__])
        generation_settings = model.generation_config.to_diff_dict() if model.can_generate() else {}
        return cls(name, config, weights, head, generation_settings)

    def with_lowest_layers(self, count: int) -> Self:
        """Return the model without the weights of the layers above the first `count`."""
        layers = {name: re.search(r"(?:^|\.)layers\.(\d+)\.", name) for name in self.weights}
        kept = {name: self.weights[name] for name, layer in layers.items() if not layer or int(layer[1]) < count}
        return replace(self, weights=kept)

    def model_class(self, head: Head | None = None) -> type[PreTrainedModel]:
        """Return the class of this model's family with `head`, or with the model's own head."""
        head = head or self.head
        family = self.config.family
        if family not in head.classes:
            raise TercetError(f"{self.name} is a {family} model, and that family has no head {head.suffix}.")
        return saved_class(vars(self.config), model_class(family, head))

    def build(
        self, kind: type[PreTrainedModel], config: TercetConfig | None = None, new_head: bool = False
    ) -> PreTrainedModel:
        """Build a model of class `kind` with these weights, in fp32 and in evaluation mode.

        `config` replaces the stored config. With `new_head`, missing weights of the head start at random.
        """
        config = copy.deepcopy(config or self.config)
        config.dtype = None
        empty = build_on_meta(kind, config)
        tied = empty.all_tied_weights_keys
        expected = {name: tensor for name, tensor in empty.state_dict().items() if name not in tied}
        weights = self._weights_for(empty)
        if config.max_position_embeddings > self.config.max_position_embeddings:
            for name in weights.keys() & expected.keys():
                if name.endswith("embed_positions.weight"):
                    weights[name] = _repeat_positions(weights[name], len(expected[name]), config.position_offset)
        self._check_weights(kind, expected, weights, new_head)

        state_dict = {name: tensor.contiguous() for name, tensor in weights.items() if name in expected}
        with quiet_loading():  # `_check_weights` has already reported the missing weights
            model = kind.from_pretrained(None, config=config, state_dict=state_dict, dtype=torch.float32)
        model.name_or_path = model.config.name_or_path = ""  # transformers has set them to "None"
        if model.can_generate():
            model.generation_config = self._generation_config(config)
        return model

    def _weights_for(self, model: PreTrainedModel) -> dict[str, Tensor]:
        """Return the stored weights that `model` may use, under its names, with each tied weight once."""
        weights = dict(self.weights)
        same_task = head_of(type(model)) is self.head and model.config.id2label == self.config.id2label
        if not same_task:  # another task's labels mean something else, even if their number is the same
            weights = {name: tensor for name, tensor in weights.items() if not name.startswith(_LABEL_WEIGHTS)}
        if model.base_model is model:
            weights = {name.removeprefix("model."): tensor for name, tensor in weights.items()}
        elif not any(name.startswith("model.") for name in weights):  # the stored model has no head
            weights = {f"model.{name}": tensor for name, tensor in weights.items()}
        for tied_name, origin in model.all_tied_weights_keys.items():
            if tied_name in weights:
                tied_weight = weights.pop(tied_name)
                if not torch.equal(weights.setdefault(origin, tied_weight), tied_weight):
                    raise TercetError(f"{self.name} says that its embeddings are tied, but its output layer differs.")
        return weights

    def _check_weights(
        self, kind: type, expected: dict[str, Tensor], weights: dict[str, Tensor], new_head: bool
    ) -> None:
        """Refuse missing, unexpected and wrongly shaped weights. The weights of an unused head may be left over."""
        missing = sorted(expected.keys() - weights.keys())
        required = [name for name in missing if not (new_head and name.startswith(_HEAD_WEIGHTS))]
        if required:
            raise TercetError(f"{self.name} lacks weights that a {kind.__name__} needs: {_list_some(required)}.")
        unexpected = sorted(name for name in weights.keys() - expected.keys() if not name.startswith(_HEAD_WEIGHTS))
        if unexpected:
            raise TercetError(
                f"{self.name} has weights that a {kind.__name__} has no place for: {_list_some(unexpected)}."
            )
        for name in expected.keys() & weights.keys():
            found = tuple(weights[name].shape)
            wanted = tuple(expected[name].shape)
            if found != wanted:
                raise TercetError(f"In {self.name}, {name} has the shape {found}, but the config asks for {wanted}.")
        if missing:
            logger.info(f"These weights are new, and start at random: {_list_some(missing)}.")

    def _generation_config(self, config: TercetConfig) -> GenerationConfig:
        """Return the model's generation settings, without those that are invalid. `config` may change the tokens."""
        settings = self.generation_settings
        names = ("bos_token_id", "eos_token_id")
        token_ids = {
            name: getattr(config, name) for name in names if getattr(config, name) != getattr(self.config, name)
        }
        if settings is None:  # old checkpoints keep the settings in config.json
            settings = read_json_file(self.name, "generation_config.json") or read_settings(self.name)
            token_ids = _bert_token_ids(self.name) | token_ids
        if "eos_token_id" in token_ids and settings.get("forced_eos_token_id") is not None:
            token_ids["forced_eos_token_id"] = token_ids["eos_token_id"]
        settings = settings | token_ids
        if self.config.stock_model_type in ("t5", "mt5") and "max_new_tokens" not in settings:
            # Their files name no length, so transformers would stop each output after 20 tokens.
            settings = {"max_length": self.config.max_position_embeddings} | settings
        return _generation_config_from(settings, self.config, self.name)


def read_settings(name: str) -> dict[str, Any]:
    """Read the config of a folder or a Hub model, or a config file, as a dict.

    BERT's original configs name neither their `model_type` nor their head. They are recognized by their fields.
    """
    path = Path(name)
    settings = read_json_file(str(path.parent), path.name) if path.is_file() else read_json_file(name, "config.json")
    if settings is None:
        raise TercetError(f"{name} holds no model: it has no config.json.")
    class_names = settings.get("architectures") or ["Bert"]
    if "model_type" not in settings and settings.keys() >= _ORIGINAL_BERT_FIELDS and class_names[0].startswith("Bert"):
        return settings | {"model_type": "bert", "head_is_unknown": not settings.get("architectures")}
    return settings


def _bert_token_ids(name: str) -> dict[str, int]:
    """Return the special token ids of a GPT-2 or BART with BERT's tokenizer. For any other model, return no ids.

    Such a model's config often keeps the ids of the English original, such as an end token outside the vocabulary.
    """
    settings = read_settings(name)
    if settings.get("model_type") not in GENERATOR_TYPES or Path(name).is_file() or not has_tokenizer(name):
        return {}
    tokenizer_config = read_json_file(name, "tokenizer_config.json") or {}
    if not is_generator_with_bert_tokenizer(name, settings, tokenizer_config):
        return {}
    tokenizer = load_tokenizer(name)
    return {field: getattr(tokenizer, field) for field in ("pad_token_id", "bos_token_id", "eos_token_id")}


def _architecture(name: str, model_type: str | None) -> Architecture:
    if model_type is None:
        raise TercetError(f"The config of {name} has no model_type. Add one of: {', '.join(ARCHITECTURES)}.")
    if model_type not in ARCHITECTURES:
        raise TercetError(
            f"tercet cannot represent {name}, a {model_type} model. It supports: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[model_type]


def _generation_config_from(settings: dict[str, Any], config: PreTrainedConfig, model_name: str) -> GenerationConfig:
    """Return a generation config with the token ids of `config`, and with each of the `settings` that is valid.

    transformers refuses to save a setting such as `temperature` without `do_sample`, which would stop a run at its end.
    """
    known = GenerationConfig().to_dict().keys() - {"_from_model_config", "transformers_version"}
    wanted = {name: getattr(config, name, None) for name in sorted(known) if name.endswith("_token_id")}
    wanted |= {name: value for name, value in settings.items() if name in known}
    kept: dict[str, Any] = {}
    for name in sorted(wanted, key=lambda name: name not in _MODES):
        if _is_valid(kept | {name: wanted[name]}):
            kept[name] = wanted[name]
    if dropped := ", ".join(f"{name}={value!r}" for name, value in wanted.items() if name not in kept):
        logger.warning(f"These generation settings of {model_name} do not fit the others, and are left out: {dropped}.")
    return GenerationConfig(**kept)


def _is_valid(settings: dict[str, Any]) -> bool:
    try:
        with quiet_loading():
            GenerationConfig(**settings).validate(strict=True)
    except ValueError:
        return False
    return True


def _repeat_positions(table: Tensor, rows: int, offset: int) -> Tensor:
    """Extend a table of learned positions to `rows` rows by repeating it, as Longformer does.

    Neighbouring positions keep their relation, except where one copy ends and the next begins.
    """
    positions = len(table) - offset
    logger.info(f"The table of {positions:,} positions is repeated to hold {rows - offset:,}.")
    return torch.cat([table[:offset], table[offset + torch.arange(rows - offset) % positions]])


def _list_some(names: list[str]) -> str:
    listed = ", ".join(names[:4])
    return f"{listed} and {len(names) - 4} more" if len(names) > 4 else listed
