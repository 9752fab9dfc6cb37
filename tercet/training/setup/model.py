"""Builds the model of a run from its specification, and saves it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from accelerate.utils import set_seed
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...architectures.auto_classes import model_class
from ...architectures.stored_model import StoredModel
from ...configuration.base_config import TercetConfig
from ...configuration.heads import head_of
from ...data.batching.ragged import TokenTable
from ...data.sources.source import ColumnRole
from ...data.tables.roles import for_model
from ...hub.download import read_weights
from ...modeling.attention.lsh_attention import LSHAttention
from ...modeling.attention.multi_head import MultiHeadAttention
from ...modeling.backbone.part_files import is_users
from ...modeling.backbone.weight_init import build_on_meta
from ...options.groups import ModelOptions
from ...tasks.base import Processor
from ...tasks.known_labels import label_rows
from ...tasks.registry import Origin
from ...tokenization.handover import fit_to_model
from ...utils.logging import logger, without_transformers_bars
from .starting_point import StartingPoint


@dataclass(frozen=True)
class ModelSpec:
    model_class: type[PreTrainedModel]
    config: TercetConfig
    options: ModelOptions  # with the preset, the length and the recipe's fields chosen
    start: StartingPoint
    vocabulary: int  # the number of tokens that the tokenizer has
    token_fields: dict[str, Any]  # the config's fields that follow from the tokenizer
    scores_start: bool  # whether the model can do the task before its first step, and so is scored then

    @property
    def max_seq_length(self) -> int:
        assert self.options.max_seq_length is not None
        return self.options.max_seq_length

    def fit_tokenizer(self, tokenizer: PreTrainedTokenizerBase | None) -> PreTrainedTokenizerBase | None:
        """Return a copy of the tokenizer that knows the model's longest input, and cuts texts as the model needs."""
        positions = self.config.max_position_embeddings
        before = self.start.config.max_position_embeddings if self.start.config and self.start.location else 0
        if tokenizer is None:
            return None
        if positions > before:  # the run has set this length
            tokenizer = copy.copy(tokenizer)
            tokenizer.model_max_length = positions
        return fit_to_model(tokenizer, self.config, head_of(self.model_class))

    def build(self, task_name: str, columns: Sequence[ColumnRole], seed: int) -> PreTrainedModel:
        """Build the model. A new one is on the meta device, and gets its weights when the strategy places it."""
        set_seed(seed)  # for the new head of a pretrained model
        with without_transformers_bars():
            model = self._load() if self.start.config else build_on_meta(self.model_class, copy.deepcopy(self.config))
        known_tokens = model.config.vocab_size
        if self.vocabulary > known_tokens:
            model.resize_token_embeddings(self.vocabulary, mean_resizing=False)
            _center_new_tokens(model, known_tokens)
        self._complete(model)
        model.config.update(Origin(task_name, for_model(columns)).to_fields())
        set_seed(seed, device_specific=True)  # the processes have the same weights, but not the same dropout
        return model

    def set_defaults(self, model: PreTrainedModel, processor: Processor[Any], examples: TokenTable) -> None:
        """Let the task set what the model will use later, such as its output length. A checkpoint holds those."""
        if not self.start.is_checkpoint:
            processor.prepare_model(model, examples, self.start.is_pretrained)

    def _load(self) -> PreTrainedModel:
        """Take the weights from the starting point. The user's own object is used if its head fits the task."""
        start = self.start
        model = start.objects.model
        if isinstance(model, self.model_class) and model.config.num_labels == self.config.num_labels:
            if model.config.ngram_shape:
                model.ngrams = None
            model.load_state_dict(label_rows(model.state_dict(), model.config, self.config), strict=False)
            model.config.update({name: value for name, value in vars(self.config).items() if name[0] != "_"})
            if model.can_generate():
                model.generation_config.update(**self.token_fields)
            if start.is_checkpoint:
                model.load_state_dict(StoredModel.open(str(start.location)).weights, strict=False)
            return model
        if model is not None and not start.is_checkpoint:
            logger.info(f"The {type(model).__name__} lacks this task's head, so a new model starts from its weights.")
            stored = StoredModel.from_model(copy.deepcopy(model))
        else:
            stored = StoredModel.open(str(start.location))
        return self._adapted(stored).build(self.model_class, self.config, new_head=not start.is_checkpoint)

    def _adapted(self, stored: StoredModel) -> StoredModel:
        """Return the weights of the layers that the run keeps, and of the labels that it has too."""
        stored = self._without_other_subclass(stored)
        if self.options.keep_layers:
            stored = stored.with_lowest_layers(self.options.keep_layers)
        rows = label_rows(stored.weights, stored.config, self.config)
        if rows and stored.head is head_of(self.model_class):
            config = copy.copy(stored.config)
            config.id2label = self.config.id2label
            return replace(stored, config=config, weights=stored.weights | rows)
        return stored

    def _without_other_subclass(self, stored: StoredModel) -> StoredModel:
        """Leave out what a user's subclass has added, if that subclass is for another task."""
        model, saved_names = self.start.objects.model, stored.config.architectures or []
        is_subclass = len(saved_names) > 1 if model is None else is_users(type(model))
        if not is_subclass or is_users(self.model_class):
            return stored
        name = saved_names[0] if model is None else type(model).__name__
        usual = build_on_meta(model_class(stored.config.family, stored.head), stored.config).state_dict()
        logger.warning(
            f"This task trains a {self.model_class.__name__}, without the code and the weights that {name} adds. "
            "To train those too, make your class a subclass of that one."
        )
        return replace(stored, weights={key: weight for key, weight in stored.weights.items() if key in usual})

    def _complete(self, model: PreTrainedModel) -> None:
        """Change the model once it has its weights and its vocabulary. A LoRA run adds its adapters here."""

    def build_empty(self, config: TercetConfig) -> PreTrainedModel:
        """Build a model with the same weights' names as the one in training. Call this on the meta device."""
        return self.model_class(config)

    def count_parameters(self, model: PreTrainedModel) -> int:
        """Return the size of the model that is delivered."""
        return model.num_parameters()

    def changing_weights(self, model: PreTrainedModel) -> dict[str, Tensor]:
        """Return the weights that a checkpoint must hold."""
        return dict(model.named_parameters())

    def save_checkpoint(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        self.save(model, tokenizer, folder)

    def read_checkpoint(self, folder: Path) -> dict[str, Tensor]:
        """Return the weights that `save_checkpoint` wrote."""
        return read_weights(str(folder))

    def finish(self, model: PreTrainedModel) -> "ModelSpec":
        """Turn the trained model into the one that is delivered. Returns the specification that saves that one."""
        return self

    @property
    def rounds_weights(self) -> bool:
        """Whether `finish` changes the model's outputs a little, so that it must be scored again."""
        return False

    def save(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        with without_transformers_bars():
            model.save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)


def freeze_layers(model: PreTrainedModel, count: int, train_token_embeddings: bool) -> None:
    """Stop training the embeddings and the lowest `count` layers, so that the backward pass ends above them."""
    if not count:
        return
    stack = model.base_model
    logger.info(f"The lowest {count} of {len(stack.layers)} layers are frozen. To train all, pass --frozen_layers 0.")
    embeddings = [module for name, module in stack.named_children() if name.startswith(("embed_", "relative_"))]
    frozen = nn.ModuleList([*embeddings, *stack.layers[:count]]).requires_grad_(False)
    stack.embed_tokens.requires_grad_(train_token_embeddings)
    turn_off_dropout(frozen)  # a layer that learns nothing needs none


def turn_off_dropout(model: nn.Module) -> None:
    """Set the dropout rates of the modules to 0. The config, and so the saved model, keeps its rates."""
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        elif isinstance(module, MultiHeadAttention | LSHAttention):
            module.dropout = 0.0


def _center_new_tokens(model: PreTrainedModel, known_tokens: int) -> None:
    """Start the new tokens around the average token, so that they do not disturb what the model predicts."""
    tables = [table for table in (model.get_input_embeddings(), model.get_output_embeddings()) if table is not None]
    for weight in {parameter for table in tables for parameter in table.parameters()}:
        weight.data[known_tokens:] += weight.data[:known_tokens].mean(0)
