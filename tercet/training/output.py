"""The records that a run leaves in its folder."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from .options import TrainingOptions


def write_options(task: str, options: TrainingOptions) -> None:
    """run.yaml."""
    libraries = ("tercet", "torch", "transformers", "tokenizers", "accelerate")
    record = {"task": task, **options.recorded(), "versions": {name: _version(name) for name in libraries}}
    Path(options.output_dir).mkdir(parents=True, exist_ok=True)
    Path(options.output_dir, "run.yaml").write_text(
        yaml.safe_dump(record, sort_keys=False, allow_unicode=True), "utf-8"
    )


def write_metrics(folder: str, metrics: dict[str, Any]) -> None:
    Path(folder, "metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", "utf-8")


def keep_until(log: Path, step: int) -> None:
    """The steps after a checkpoint are taken again. A kill may have left half a line."""
    with log.open("a+b") as file:
        file.seek(0)
        size = 0
        for line in file:
            if not (match := re.fullmatch(rb'{"step": (\d+),.*}\r?\n', line)) or int(match[1]) > step:
                break
            size += len(line)
        file.truncate(size)


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
