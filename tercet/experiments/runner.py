"""`tercet compare`: trains one run after another. Each leaves a result, so an interrupted comparison can resume."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from ..data.sources.digest import content_digest
from ..data.sources.resolve import find_sources
from ..data.sources.source import Source
from ..errors import Diverged, TercetError
from ..options.fields import rules_of, without_none
from ..options.values import parse_value, read_options_file
from ..tasks.registry import ALL_OPTIONS
from ..training.run import train
from ..utils.files import checksum, replacing_file
from ..utils.logging import logger
from ..utils.output_folder import check_output, claim_folder
from .results import Outcome, write_results
from .study import Settings, Study, Vary, plan_study

_RUNS_FOLDER = "variants"


def compare(
    base: str | os.PathLike[str], vary: Vary | str = (), *, seeds: int | None = None, **options: Any
) -> dict[str, Any]:
    """Train variants of one run on an equal budget, with several seeds each, and write a table and their curves.

    Args:
        base: A task, a run's folder, or a file of options that names its task.
        vary: Options or config fields with their values, as `{"dropout": [0, 0.1]}` or `["dropout=0,0.1"]`.
            Several of them give every combination.
        seeds: The number of runs of each variant. Default: 3.
        **options: The options of `train` that all runs share, with `output_dir` and a limit among them.

    Returns:
        What results.json holds: for each variant, the `summary` of each metric and the single `runs`.

    Example:
        tercet.compare("gpt", {"dropout": [0, 0.1]}, train_file="plays.txt", output_dir="dropout", max_steps=500)
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise TercetError("compare runs in one process. Start it without a launcher.")
    study = plan_study(os.fspath(base), [vary] if isinstance(vary, str) else vary, seeds, without_none(options))
    with claim_folder(study.folder, overwrite=True):
        _check_folder(study.folder)
        results = _run_study(study)
    logger.info(f"\nThe table, the curves and every run's figures are in {study.folder}")
    return results


def _check_folder(folder: Path) -> None:
    if not (folder / _RUNS_FOLDER).is_dir():
        try:
            check_output(folder, overwrite=False)
        except TercetError:
            raise TercetError(f"{folder} holds something other than a comparison. Choose another folder.") from None


def _run_study(study: Study) -> dict[str, Any]:
    """Take one seed through all variants before the next, so that an unfinished study is already a comparison."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in study.variants}
    shared: Settings = {}
    for seed in study.seeds:
        for name, settings in study.variants.items():
            logger.info(f"\n{name}, seed {seed}")
            folder = study.folder / _RUNS_FOLDER / _folder_name(name) / f"seed-{seed}"
            outcome = _run_once(folder, shared | settings | {"seed": seed})
            # The default batch follows the width, and equal steps are an equal budget only with equal batches.
            shared = shared or {"batch_tokens": read_options_file(folder / "run.yaml")["batch_tokens"]}
            if study.then and not outcome.diverged:
                then = _run_once(folder.with_name(f"seed-{seed}-then"), study.then | {"seed": seed}, start=folder)
                metrics = outcome.metrics | {f"then_{key}": value for key, value in then.metrics.items()}
                outcome = Outcome(seed, folder, metrics, then.diverged)
            outcomes[name].append(outcome)
            results = write_results(study.folder, outcomes)
    return results


def _folder_name(variant: str) -> str:
    """Make a safe folder name. A hash keeps names apart that had to be changed, or that differ only in case."""
    plain = re.sub(r"[^\w=.+-]+", "_", variant).strip(".")[:80]
    return plain if plain == variant.lower() else f"{plain}-{hashlib.sha256(variant.encode()).hexdigest()[:6]}"


def _run_once(folder: Path, settings: Settings, start: Path | None = None) -> Outcome:
    """Train a run, or resume it, unless its result is on disk already."""
    path = folder.with_suffix(".json")
    asked = json.loads(json.dumps(settings, default=_describe_value))
    contents = _contents(settings)
    if path.exists():
        record = json.loads(path.read_bytes())
        if changed := [name for name in asked | record["asked"] if asked.get(name) != record["asked"].get(name)]:
            raise TercetError(f"{folder} was run with another {changed[0]}. Choose another --output_dir.")
        if edited := [name for name, digest in record.get("contents", {}).items() if contents.get(name) != digest]:
            raise TercetError(
                f"What --{edited[0]} names has changed since {folder} was run. Choose another --output_dir."
            )
    else:
        options: Settings = {"output_dir": folder, "overwrite_output_dir": True, "model_name_or_path": start} | settings
        if any(folder.glob("checkpoints/step-*")):
            options["resume_from_checkpoint"] = "latest"
        try:
            record = {"metrics": train(**options)}
        except Diverged as error:
            logger.warning(str(error))
            record = {"metrics": {}, "diverged": True}
        with replacing_file(path) as new:
            new.write_text(json.dumps(record | {"asked": asked, "contents": contents}))
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    return Outcome(settings["seed"], folder, record["metrics"], record.get("diverged", False))


def _contents(settings: Settings) -> dict[str, str]:
    """Hash the data files and the parts of a run. After an edit, its result no longer compares with a new run's."""
    contents = {}
    for name, value in without_none(settings).items():
        if name == "parts":
            contents[name] = str([checksum(Path(file)) for file in parse_value(ALL_OPTIONS[name], value)])
        elif name.endswith("_file") and rules_of(ALL_OPTIONS[name]).is_data:
            contents[name] = content_digest(find_sources(parse_value(ALL_OPTIONS[name], value), Source("")))
    return contents


def _describe_value(value: Any) -> str:
    """Stand for a value that JSON cannot hold: a path by its name, and a DataFrame or dataset by a hash of its rows."""
    return os.fspath(value) if isinstance(value, os.PathLike) else content_digest(find_sources(value, Source("")))
