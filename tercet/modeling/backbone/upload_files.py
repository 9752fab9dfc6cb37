"""Adds the tokenizer and the model card to an upload by transformers' `push_to_hub`, which would lack them."""

import filecmp
import json
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationDelete, HfApi, ModelCard
from transformers import PreTrainedConfig, PreTrainedModel

from ...configuration.heads import saved_head
from ...hub.earlier_versions import outdated_files
from ...hub.files import NoSuchModel, find_file

CARD = "README.md"
CURVE = "training_curve.svg"
TOKENIZER_SETTINGS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
TOKENIZER_FILES = (
    *TOKENIZER_SETTINGS,
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "source.spm",
    "target.spm",
)
_NAME_IN_CARD = re.compile(r'^MODEL = ".*"(?=\r?$)', flags=re.MULTILINE)
_TEMPLATE_MARK = "This model card has been automatically generated."  # in the blank card that transformers writes


def pipeline_tag(config: PreTrainedConfig) -> str:
    """Return the task under which the Hub lists the model."""
    if getattr(config, "summarization", False):
        return "summarization"
    return saved_head(config.architectures, config.family).pipeline


def set_model_name(card: str, name: str) -> str:
    """Return the card with its snippet changed to load the model `name`."""
    return _NAME_IN_CARD.sub(lambda _: f"MODEL = {json.dumps(name, ensure_ascii=False)}", card)


def complete_upload(folder: Path, config: PreTrainedConfig, repo_id: str) -> None:
    """Add to `folder` the tokenizer and the card from where the model was loaded. A repository's own card stays."""
    origin = config.name_or_path
    tokenizer_config = folder / "tokenizer_config.json"
    if not tokenizer_config.exists():
        _copy_tokenizer(origin, folder, config.vocab_size)
    if not tokenizer_config.exists() and saved_head(config.architectures, config.family).takes_text:
        warnings.warn("This model has no tokenizer of its own on disk. Call tokenizer.push_to_hub too.", stacklevel=1)

    card = folder / CARD
    is_blank = card.exists() and _TEMPLATE_MARK in card.read_text("utf-8")
    if is_blank and not copy_card_if_unchanged(origin, folder, repo_id):
        blank_card = ModelCard.load(card)
        blank_card.data.pipeline_tag = pipeline_tag(config)
        blank_card.save(card)


def delete_outdated_files(folder: Path, repo_id: str, revision: str | None, token: Any) -> None:
    """Delete the files of an earlier model that the upload of `folder` has left. transformers only adds files."""
    api = HfApi(token=token)
    outdated = outdated_files(api.list_repo_files(repo_id, revision=revision), lambda name: (folder / name).exists())
    if outdated:
        operations = [CommitOperationDelete(name) for name in outdated]
        api.create_commit(repo_id, operations, revision=revision, commit_message="Delete the earlier model's files")


def uploaded_weights(model: PreTrainedModel) -> set[str]:
    """Return the model object's own record of the weights that it has uploaded, which are its earlier versions."""
    return vars(model).setdefault("_uploaded_weights", set())


def copy_card_if_unchanged(origin: str, folder: Path, repo_id: str) -> bool:
    """Copy the card and the training curve of `origin` into `folder`. Returns whether they were copied.

    They are copied only if both places have the same weights, since the card's results describe those weights.
    """
    weights = folder / "model.safetensors"
    original_card = _find_file(origin, CARD)
    original_weights = _find_file(origin, weights.name)
    if not (original_card and original_weights and weights.exists()):
        return False
    if not filecmp.cmp(original_weights, weights, shallow=False):
        return False
    (folder / CARD).write_text(set_model_name(original_card.read_text("utf-8"), repo_id), "utf-8")
    if curve := _find_file(origin, CURVE):
        (folder / CURVE).write_bytes(curve.read_bytes())  # the two may be one file
    return True


def _copy_tokenizer(origin: str, folder: Path, vocab_size: int) -> None:
    """Copy the tokenizer of `origin` into `folder`, unless the model's vocabulary size has changed."""
    original_config = _find_file(origin, "config.json")
    if original_config is None or json.loads(original_config.read_bytes()).get("vocab_size") != vocab_size:
        return
    for filename in TOKENIZER_FILES:
        if path := _find_file(origin, filename):
            shutil.copyfile(path, folder / filename)


def _find_file(origin: str, filename: str) -> Path | None:
    """Find a file where the model was loaded from. That folder may have been deleted since."""
    try:
        return find_file(origin, filename) if origin else None
    except NoSuchModel:
        return None
