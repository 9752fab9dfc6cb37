"""Puts together the tokenizer and the model of a run: new ones, or pretrained ones with the task's head."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from tokenizers import Tokenizer
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.base_config import TercetConfig
from ..configuration.family_configs import CONFIGS
from ..configuration.presets import preset_fields
from ..data.cache import cached
from ..errors import TercetError
from ..hub.checkpoint import load_tokenizer
from ..hub.importing import Source
from ..modeling.attention import MultiHeadAttention
from ..modeling.starting import skeleton
from ..notices import notify
from ..tokenization.coverage import add_tokens, find_unknowns
from ..tokenization.framing import frame_for_family
from ..tokenization.vocabulary import as_transformers, default_vocab_size, train_tokenizer
from . import recipes, sizing
from .options import SHORTEST_INPUT, TrainingOptions, refuse_unknown
from .parallel.launch import decided_by_the_first
from .tasks.task import Task

_SAMPLE_TEXTS = 20_000


def make_tokenizer(
    options: TrainingOptions, family: str, texts: Sequence[str], share: float, key: Any
) -> PreTrainedTokenizerBase:
    """`texts` are that `share` of the corpus. With its `key`, a new tokenizer is kept in the cache."""
    if name := options.tokenizer_name or options.model_name_or_path:
        tokenizer = load_tokenizer(name, options.lowercase)
    else:
        options.fill(tokenizer_type="wordpiece" if family == "bert" else "bpe")
        tokenizer = _new_tokenizer(options, texts, share, key)
    if not options.model_name_or_path:
        frame_for_family(tokenizer, family)
    elif tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token

    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    if words := options.add_tokens:
        recurring = [word for word, count in find_unknowns(tokenizer, sample).causes.most_common() if count > 1]
        added = add_tokens(tokenizer, [new for word in words for new in (recurring if word == "auto" else [word])])
        notify(f"Added {added:,} tokens to the vocabulary.")
    may_lack_words = name or options.tokenizer_type == "wordpiece"  # our other kinds fall back on bytes
    if may_lack_words and (unknowns := find_unknowns(tokenizer, sample)).causes:
        commonest = ", ".join(f"{word[:30]} ({count})" for word, count in unknowns.causes.most_common(10))
        notify(
            f"{unknowns.share:.2%} of the tokens become {tokenizer.unk_token}, most often: {commonest}.\n"
            "To keep them, pass --add_tokens auto or --add_tokens WORD,WORD; or --lowercase, if capitals are the cause."
        )
    return tokenizer


def _new_tokenizer(options: TrainingOptions, texts: Sequence[str], share: float, key: Any) -> PreTrainedTokenizerBase:
    kind = options.tokenizer_type or ""
    options.vocab_size = options.vocab_size or default_vocab_size(texts, kind, share)
    settings = kind, options.vocab_size, options.lowercase

    def trained() -> str:
        return train_tokenizer(texts, *settings).backend_tokenizer.to_str()

    def save(folder: Path) -> None:
        (folder / "tokenizer.json").write_text(trained(), "utf-8")

    def from_cache() -> str:
        entry = cached("tokenizer", (key, settings), f"{kind}, up to {options.vocab_size:,} tokens", save)
        return (entry / "tokenizer.json").read_text("utf-8")

    return as_transformers(Tokenizer.from_str(decided_by_the_first(trained if key is None else from_cache)), kind)


def tokenizer_fields(tokenizer: PreTrainedTokenizerBase, family: str) -> dict[str, Any]:
    return {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        # GPT, like GPT-2, opens a text with the token that ended the one before.
        "bos_token_id": tokenizer.eos_token_id if family == "gpt" else tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        **({"decoder_start_token_id": tokenizer.bos_token_id} if family == "seq2seq" else {}),
    }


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
    return skeleton(task.model_class(family), config)


def adapted_config(task: Task, start: TercetConfig, of_data: dict[str, Any], tokens: int = 0) -> TercetConfig:
    options, kind = task.options, type(start)
    config = _config(kind, start.to_dict() | of_data | _overrides(options, kind, tokens))
    stretched = config.max_position_embeddings > start.max_position_embeddings  # then that is the length that is meant
    usual = config.max_position_embeddings if stretched else task.default_length(config.hidden_size)
    options.fill(max_seq_length=min(usual, config.max_position_embeddings))
    _settle_length(options, config)
    return config


def pretrained_model(task: Task, source: Source, task_fields: dict[str, Any]) -> PreTrainedModel:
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
    notify(f"The lowest {count} of {len(stack.layers)} layers stay as they are (--frozen_layers).")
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
