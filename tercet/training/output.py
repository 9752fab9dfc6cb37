"""The output folder of a run."""

import json
import os
import shutil
import tempfile
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import TercetError
from .options import TrainingOptions

_LEFT_BY_A_FAILED_RUN = {"run.yaml", "log.jsonl"}
# An earlier model's files, which loading would pick up if the new model has none to replace them with.
_STALE = ("generation_config.json", "chat_template.jinja", "model*.safetensors", "model.safetensors.index.json")


def check_output(folder: str, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that cannot be written or that holds something already."""
    path = Path(folder)
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise TercetError(f"Cannot write to {folder}: {existing} is not a writable folder.")
    if path.exists() and not overwrite and {entry.name for entry in path.iterdir()} - _LEFT_BY_A_FAILED_RUN:
        raise TercetError(f"{folder} is not empty. Choose another folder, or pass --overwrite_output_dir.")


def write_options(task: str, options: TrainingOptions) -> None:
    """run.yaml. Leave to overwrite is not recorded: repeating a run should not destroy it."""
    values = {name: value for name, value in asdict(options).items() if name != "overwrite_output_dir"}
    libraries = ("tercet", "torch", "transformers", "tokenizers", "accelerate")
    record = {"task": task, **values, "versions": {name: _version(name) for name in libraries}}
    Path(options.output_dir).mkdir(parents=True, exist_ok=True)
    Path(options.output_dir, "run.yaml").write_text(
        yaml.safe_dump(record, sort_keys=False, allow_unicode=True), "utf-8"
    )


def write_model(folder: str, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
    """A model that was there before stays whole until the new one is completely written."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as staging:
        model.save_pretrained(staging)
        if tokenizer is not None:
            tokenizer.save_pretrained(staging)
        for stale in [path for pattern in _STALE for path in Path(folder).glob(pattern)]:
            if not Path(staging, stale.name).exists():
                stale.unlink()
        for path in Path(staging).iterdir():
            shutil.move(path, Path(folder, path.name))


def write_metrics(folder: str, metrics: dict[str, Any]) -> None:
    Path(folder, "metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
