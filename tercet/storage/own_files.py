"""Tells the files that tercet wrote into an output folder from the user's own.

A result lists its files, with their checksums. In a folder without that list, they are known by their exact names.
"""

import json
import re
from pathlib import Path
from typing import Any

from .code_checksums import edited_code

FILE_LIST = ".tercet_files.json"
RUN_RECORDS = ("run.yaml", "log.jsonl", "replay.jsonl")
UNFINISHED = "checkpoints/unfinished"  # holds the records of a run that is to replace a finished one

_SHARD_INDEX = "model.safetensors.index.json"
_MODEL = ("config.json", "generation_config.json", "model.safetensors", _SHARD_INDEX, "model.onnx", "model.onnx.data")
_CTRANSLATE2_MODEL = ("config.json", "generation_config.json", "model.bin", "vocabulary.json", "shared_vocabulary.json")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_MARIAN_TOKENIZER = ("source.spm", "target.spm", "vocab.json")
_COMPARISON = ("results.md", "results.json", "curves.svg")

Checksums = dict[str, int | None]  # by file name


def own_files(folder: Path) -> Checksums:
    """Return the files that tercet wrote into `folder`, each with the checksum that it had, if that is known."""
    files = _read_json(folder / FILE_LIST) or dict.fromkeys(_unlisted_files(folder))
    if _has_run_record(folder):  # a run writes these before there is a list
        files = dict.fromkeys(RUN_RECORDS) | files
    files[FILE_LIST] = None
    return {name: files[name] for name in files if is_inside(folder, name) and (folder / name).is_file()}


def holds_model(folder: Path) -> bool:
    return "config.json" in own_files(folder)


def own_paths(folder: Path) -> set[Path]:
    """Return the files of `own_files`, and the subfolders that a run or a comparison fills as it works."""
    names = set(own_files(folder))
    if "run.yaml" in names or _has_run_record(folder / UNFINISHED):
        names |= {"checkpoints", "runs"}
    if _holds_comparison(folder):
        names.add("variants")
    return {folder / name for name in names}


def is_inside(folder: Path, name: str) -> bool:
    """Return whether `name` stays within `folder`. A name comes from a list that anyone may have written."""
    path = folder / name
    return path.name != ".." and path.parent.resolve().is_relative_to(folder.resolve())


def _unlisted_files(folder: Path) -> list[str]:
    """Return the names that a result can have. A name counts only beside the file that marks its kind of result."""
    names: list[str] = []
    config = _read_json(folder / "config.json")
    if "model_type" in config:
        shards = _read_json(folder / _SHARD_INDEX).get("weight_map", {}).values()
        names += [*_MODEL, "trust.safetensors", *shards, *(set(code_files(folder)) - set(edited_code(folder)))]
        if _has_run_record(folder):
            names += ["metrics.json", "training_curve.svg"]
    elif "eos_token" in config and (folder / "model.bin").exists():
        names += _CTRANSLATE2_MODEL
    if (folder / "tokenizer_config.json").exists():
        names += _TOKENIZER
        if (folder / "source.spm").exists():
            names += _MARIAN_TOKENIZER
    if _holds_comparison(folder):
        names += _COMPARISON
    return names


def code_files(folder: Path) -> list[str]:
    """Return the copies of the model's code: `tercet_portable.py`, all that it imports, and the model's parts."""
    names = ["tercet_portable.py"]
    for name in names:  # the list grows as it is read
        imported = re.findall(r"^ *from \.(tercet_\w+) import", _read_text(folder / name), flags=re.MULTILINE)
        names += {f"{module}.py" for module in imported} - set(names)
    return [*names, *(_read_json(folder / "config.json").get("part_files") or {}).values()]


def _has_run_record(folder: Path) -> bool:
    return "\nversions:\n  tercet:" in _read_text(folder / "run.yaml")


def _holds_comparison(folder: Path) -> bool:
    return any(folder.glob("variants/*/seed-*/run.yaml"))


def _read_text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_read_text(path)))
    except (ValueError, TypeError):
        return {}
