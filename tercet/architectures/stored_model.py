"""Loads a pretrained model, ours or a stock one, strictly into one of the three families."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from torch import Tensor
from transformers import AutoConfig, GenerationConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import CONFIGS
from ..configuration.heads import Head
from ..errors import TercetError
from ..hub.download import quiet_loading, read_json_file, read_weights
from ..modeling.backbone.weight_init import build_on_meta
from ..portable import AUTO_CLASSES
from ..utils.logging import logger
from .stock_configs import CONVERTERS
from .stock_weights import convert_weights

_OURS = {config.model_type: config for config in CONFIGS.values()}
_STOCK_HEADS = {"GPT2LMHeadModel": "ForCausalLM", "MarianMTModel": "ForConditionalGeneration"}
_HEAD_WEIGHTS = ("model.pooler.", "head_transform.", "lm_head.", "nsp_head.", "classifier.", "score.")
_LABEL_WEIGHTS = ("classifier.", "score.")


def _settings(name: str) -> dict[str, Any]:
    folder, file = (str(Path(name).parent), Path(name).name) if Path(name).is_file() else (name, "config.json")
    if (settings := read_json_file(folder, file)) is None:
        raise TercetError(f"{name} holds no model: it has no config.json.")
    return settings


def read_config(name: str) -> TercetConfig:
    """Of a model, or from the file itself."""
    settings = _settings(name)
    kind = settings.get("model_type")
    if kind in _OURS:
        return _OURS[kind].from_dict(settings)
    if kind not in CONVERTERS:
        raise TercetError(f"tercet cannot represent {name}, a {kind} model. It takes: {', '.join(CONVERTERS)}.")
    return CONVERTERS[kind](AutoConfig.for_model(**settings))


@dataclass
class StoredModel:
    """A checkpoint in our terms, before it is known which head it is to carry."""

    name: str
    config: TercetConfig
    weights: dict[str, Tensor]
    head: str  # the end of its class's name, such as ForMaskedLM; Model where it has none

    @classmethod
    def open(cls, name: str) -> Self:
        settings, config = _settings(name), read_config(name)
        weights = read_weights(name)
        if settings["model_type"] not in _OURS:
            weights = convert_weights(settings["model_type"], weights)
        if config.family == "seq2seq" and config.lm_head_bias:  # optional in BART's and Marian's files
            weights.setdefault("lm_head.bias", torch.zeros(config.vocab_size))
        architecture = (settings.get("architectures") or ["Model"])[0]
        head = _STOCK_HEADS.get(architecture) or "".join(architecture.partition("For")[1:]) or "Model"
        if head == "ForMaskedLM" and "nsp_head.weight" in weights:  # BERT's files hold more than they declare
            head = "ForPreTraining"
        return cls(name, config, weights, head)

    def model_class(self, head: Head | None = None) -> type[PreTrainedModel]:
        """Our class with `head`, or with the checkpoint's own."""
        for auto in AUTO_CLASSES[self.config.model_type].keys() - {"AutoConfig"}:
            kind = getattr(transformers, auto)._model_mapping[type(self.config)]
            if kind.__name__.endswith(head.suffix if head else self.head):
                return kind
        raise TercetError(
            f"{self.name} is a {self.config.family} model, and that family has no head {head.suffix if head else self.head}."
        )

    def build(
        self, kind: type[PreTrainedModel], config: TercetConfig | None = None, new_head: bool = False
    ) -> PreTrainedModel:
        """Every weight must fit. With `new_head`, the parts of the head that the checkpoint lacks start at random."""
        config = copy.deepcopy(config or self.config)
        config.dtype = None
        weights = dict(self.weights)
        same_task = kind.__name__.endswith(self.head) and config.id2label == self.config.id2label
        if not same_task:  # another task's labels mean something else, even where there are as many
            weights = {name: tensor for name, tensor in weights.items() if not name.startswith(_LABEL_WEIGHTS)}
        bare = build_on_meta(kind, config)
        if bare.base_model is bare:
            weights = {name.removeprefix("model."): tensor for name, tensor in weights.items()}
        for target, origin in bare.all_tied_weights_keys.items():
            if target in weights and not torch.equal(weights.setdefault(origin, weights[target]), weights.pop(target)):
                raise TercetError(f"{self.name} says that its embeddings are tied, but its output layer differs.")
        expected = {name: t for name, t in bare.state_dict().items() if name not in bare.all_tied_weights_keys}
        for name in (name for name in weights.keys() & expected.keys() if name.endswith("embed_positions.weight")):
            if config.max_position_embeddings > self.config.max_position_embeddings:
                weights[name] = _stretched(weights[name], len(expected[name]), config.position_offset)
        self._check(kind, expected, weights, new_head)

        fitting = {name: tensor.contiguous() for name, tensor in weights.items() if name in expected}
        with quiet_loading():  # its report would repeat `_check`
            model = kind.from_pretrained(None, config=config, state_dict=fitting, dtype=torch.float32)
        if model.can_generate():
            model.generation_config = self._generation_config()
        return model

    def _check(self, kind: type, expected: dict[str, Tensor], weights: dict[str, Tensor], new_head: bool) -> None:
        def may_differ(name: str) -> bool:
            return name.startswith(_HEAD_WEIGHTS) or name.startswith("pooler.")

        missing, extra = sorted(expected.keys() - weights.keys()), sorted(weights.keys() - expected.keys())
        if lacking := [name for name in missing if not (new_head and may_differ(name))]:
            raise TercetError(f"{self.name} lacks weights that a {kind.__name__} needs: {_listed(lacking)}.")
        if foreign := [name for name in extra if not may_differ(name)]:
            raise TercetError(f"{self.name} has weights that a {kind.__name__} has no place for: {_listed(foreign)}.")
        for name in expected.keys() & weights.keys():
            if (wanted := tuple(expected[name].shape)) != (found := tuple(weights[name].shape)):
                raise TercetError(f"In {self.name}, {name} has the shape {found}, but the config asks for {wanted}.")
        if missing:
            logger.info(f"New, and yet to be trained: {_listed(missing)}.")

    def _generation_config(self) -> GenerationConfig:
        """Old checkpoints keep these settings in config.json."""
        settings = read_json_file(self.name, "generation_config.json") or read_json_file(self.name, "config.json") or {}
        known = GenerationConfig().to_dict().keys() - {"_from_model_config", "transformers_version"}
        tokens = {name: getattr(self.config, name, None) for name in known if name.endswith("_token_id")}
        try:
            generation = GenerationConfig(**tokens | {name: value for name, value in settings.items() if name in known})
            generation.validate(strict=True)  # as saving will, when a whole run would be lost to it
        except ValueError:
            logger.info(
                f"The generation settings of {self.name} contradict each other, so only its token ids are kept."
            )
            return GenerationConfig(**tokens)
        return generation


def _stretched(table: Tensor, rows: int, offset: int) -> Tensor:
    """Repeated, as for Longformer: neighbours then keep their relation everywhere but at the seams."""
    logger.info(f"The table of {len(table) - offset:,} positions is repeated to hold {rows - offset:,}.")
    return torch.cat([table[:offset], table[offset + torch.arange(rows - offset) % (len(table) - offset)]])


def _listed(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
