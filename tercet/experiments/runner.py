"""Runs a study, one run after another. Each leaves a result, so that an interrupted study goes on where it stopped."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from ..errors import Diverged, TercetError
from ..training import mishaps
from ..training.option_values import read_options
from ..training.options import TrainingOptions
from ..training.run import train_task
from ..utils.files import check_empty, check_writable
from ..utils.logging import logger
from .results import Outcome, write_results
from .study import Settings, Study

_RUNS = "variants"


def compare(study: Study) -> str:
    """Returns the table. A round takes one seed through all variants, so a part of a study is already a comparison."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise TercetError("compare runs in one process. Start it without a launcher.")
    check_writable(str(study.folder))
    if not (study.folder / _RUNS).is_dir():
        try:
            check_empty(str(study.folder))
        except TercetError:
            raise TercetError(
                f"{study.folder} holds something other than a comparison. Choose another folder."
            ) from None
    outcomes: dict[str, list[Outcome]] = {name: [] for name in study.variants}
    shared: Settings = {}
    with mishaps.owning(str(study.folder)):
        for seed in study.seeds:
            for name, settings in study.variants.items():
                logger.info(f"\n{name}, seed {seed}")
                folder = study.folder / _RUNS / _folder_name(name) / f"seed-{seed}"
                outcome = _run(folder, shared | settings | {"seed": seed})
                # The default batch follows the width, and steps are an equal budget only with equal batches.
                shared = shared or {"batch_tokens": read_options(str(folder / "run.yaml"))["batch_tokens"]}
                if study.then and not outcome.diverged:
                    then = _run(folder.with_name(f"seed-{seed}-then"), study.then | {"seed": seed}, start=folder)
                    outcome.metrics |= {f"then_{key}": value for key, value in then.metrics.items()}
                    outcome.diverged = then.diverged
                outcomes[name].append(outcome)
                table = write_results(study.folder, outcomes)
    logger.info(f"\nThe table, the curves and every run's figures are in {study.folder}")
    return table


def _folder_name(variant: str) -> str:
    """A name that had to be changed, or that differs from another only in case, gets a mark of its own."""
    plain = re.sub(r"[^\w=.+-]+", "_", variant).strip(".")[:80]
    return plain if plain == variant.lower() else f"{plain}-{hashlib.sha256(variant.encode()).hexdigest()[:6]}"


def _run(folder: Path, settings: Settings, start: Path | None = None) -> Outcome:
    record, asked = folder.with_suffix(".json"), json.loads(json.dumps(settings, default=str))
    kept: dict[str, Any] = json.loads(record.read_bytes()) if record.exists() else {}
    if kept and (changed := [name for name in asked | kept["asked"] if asked.get(name) != kept["asked"].get(name)]):
        raise TercetError(f"{folder} was run with another {changed[0]}. Choose another --output_dir.")
    if not kept:
        given: Settings = {"output_dir": folder, "overwrite_output_dir": True, "model_name_or_path": start} | settings
        if any(folder.glob("checkpoints/step-*")):
            given["resume_from_checkpoint"] = "latest"
        try:
            kept = {"metrics": train_task(given.pop("task"), TrainingOptions.gather(given))}
        except Diverged as error:
            logger.info(str(error))
            kept = {"metrics": {}, "diverged": True}
        record.with_suffix(".partial").write_text(json.dumps(kept | {"asked": asked}))
        record.with_suffix(".partial").replace(record)
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    return Outcome(settings["seed"], folder, kept["metrics"], kept.get("diverged", False))
