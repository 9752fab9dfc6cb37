"""Refuses options that contradict each other, that have no effect, or that run files without consent."""

import os
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import TercetError
from .fields import fields_of, parse_value
from .groups import ModelOptions

_PARTS = fields_of(ModelOptions)["parts"]


def confirm_parts(sections: Iterable[Any], named: Any, options_file: str | os.PathLike[str]) -> None:
    """Refuse the `parts` in a file's `sections`, unless the user has `named` them or agrees at a terminal."""
    trusted = {Path(file).resolve() for file in _files(named)}
    written = [file for one in sections if isinstance(one, Mapping) for file in _files(one.get("parts"))]
    untrusted = [file for file in dict.fromkeys(written) if Path(file).resolve() not in trusted]
    if not untrusted:
        return
    notice = f"{options_file} names Python files to run: {', '.join(map(repr, untrusted))}."
    is_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    if is_terminal and "RANK" not in os.environ:  # the processes of a launch cannot share a keyboard
        print(f"{notice} Run them? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    needed = ",".join([*_files(named), *untrusted])
    flag = f"--parts {shlex.quote(needed)}" if needed.isprintable() else "--parts"
    raise TercetError(f"{notice} Nothing was run. If you trust them, pass {flag} (in Python, parts=).")


def _files(parts: Any) -> list[str]:
    return parse_value(_PARTS, parts) if parts else []


# Each option, with the options that it already decides.
_EXCLUDES = {
    "model_name_or_path": ("preset", "family", "tokenizer_type", "vocab_size"),
    "tokenizer_name": ("tokenizer_type", "vocab_size"),
    "teacher": ("streaming",),
    "presegmented": ("user_dictionary",),
    "dataset_name": ("train_file", "train_target_file"),
    "per_device_train_batch_size": ("batch_tokens", "batch_examples"),
    "batch_examples": ("batch_tokens",),
    "max_train_samples": ("streaming", "teacher"),
    "next_sentence": ("line_by_line",),
}
# Each option, with the option without which it has no effect.
_NEEDS = {
    "validation_target_file": "validation_file",
    "dataset_config_name": "dataset_name",
    "source_lang": "target_lang",
    "target_lang": "source_lang",
    "frozen_layers": "model_name_or_path",
    "lora_alpha": "lora_r",
    "lora_target_modules": "lora_r",
    "lora_r": "model_name_or_path",
    "revision": "model_name_or_path",
    "unlabelled_file": "teacher",
    "teacher_examples": "teacher",
    "user_dictionary": "whole_word_mask",
    "presegmented": "whole_word_mask",
}


def is_set(value: Any) -> bool:
    """Return whether a value asks for something. Unlike `bool`, this also works on a data frame."""
    return bool(value) if isinstance(value, str | int | float | list | dict | None) else True


def check_combinations(values: Mapping[str, Any], satisfied: Collection[str] = ()) -> None:
    """Refuse options that contradict each other, or that would have no effect. Those in `satisfied` need no other."""
    active = {name for name, value in values.items() if is_set(value)}
    for name, excluded in _EXCLUDES.items():
        for other in excluded:
            if name in active and other in active:
                raise TercetError(f"--{other} cannot be combined with --{name}, which already decides it.")
    if "resume_from_checkpoint" not in active:  # a checkpoint may supply the option that is needed
        for name, needed in _NEEDS.items():
            if name in active and needed not in active and name not in satisfied:
                raise TercetError(f"--{name} needs --{needed}.")
    if values.get("keep_layers") == 0 and (values.get("ngrams") is False or "lora_r" in active):
        raise TercetError(
            "--keep_layers 0 leaves only the n-gram part, so it takes neither --ngrams false nor --lora_r."
        )
    if values.get("keep_layers") is not None and not active & {
        "model_name_or_path",
        "teacher",
        "resume_from_checkpoint",
    }:
        raise TercetError("--keep_layers needs --model_name_or_path.")
    if "lora_r" in active and values.get("method") == "frozen":
        raise TercetError("--lora_r cannot be combined with --method frozen, which trains only the head.")
    if "streaming" in active and ("num_train_epochs" in active or not active & {"max_steps", "max_minutes"}):
        raise TercetError("A stream's length is unknown, so --streaming needs --max_steps or --max_minutes.")
    try:
        "a".encode(values.get("encoding") or "utf-8")
    except LookupError:
        raise TercetError(f"Unknown --encoding {values['encoding']!r}. Try utf-8, gb18030, big5 or cp1252.") from None


def require_training_data(values: Mapping[str, Any]) -> None:
    if values.get("train_file") is None and values.get("dataset_name") is None:
        raise TercetError("--train_file is required, or else --dataset_name.")


def with_language_columns(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values with `columns` taken from --source_lang and --target_lang, unless it was given."""
    if values.get("source_lang") and values.get("target_lang"):
        return {"columns": [values["source_lang"], values["target_lang"]], **values}
    return dict(values)
