"""Runs a comparison, and writes its table and curves. Each run leaves a result, so a stopped comparison can resume."""

import hashlib
import json
import os
import re
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from ..data.sources.resolve import content_digest, find_sources
from ..data.sources.source import Source
from ..errors import Diverged, TercetError
from ..hub.download import read_log
from ..options.fields import parse_value, read_options_file, rules_of, without_none
from ..options.keywords import Data, FilePath, TrainKeywords, options_among
from ..storage.files import checksum, replacing_file, write_texts
from ..storage.output_folder import check_output, claim_folder, replacing
from ..tasks.registry import ALL_OPTIONS
from ..training.run import train
from ..utils.logging import logger
from ..utils.plotting import COLOURS, Curve, draw_curves, points_of
from .study import Settings, Study, Vary, plan_study

_RUNS_FOLDER = "variants"
_SHOWN = ("loss", "bleu", "chrf", "exact_match", "rougeL", "bits_per_byte", "accuracy", "f1", "pearson", "mae")


@dataclass(frozen=True)
class Outcome:
    seed: int
    folder: Path
    metrics: dict[str, Any]
    diverged: bool


def compare(
    base: FilePath,
    vary: Vary | str = (),
    *,
    seeds: int | None = None,
    train_file: Data = None,
    validation_file: Data = None,
    output_dir: FilePath | None = None,
    model_name_or_path: FilePath | None = None,
    max_minutes: float | None = None,
    max_steps: int | None = None,
    num_train_epochs: float | None = None,
    **others: Unpack[TrainKeywords],
) -> dict[str, Any]:
    """Train variants of one run on an equal budget, with several seeds each, and write a table and their curves.

    Args:
        base: A task, a run's folder, or a file of options that names its task.
        vary: Options or config fields with their values, as `{"dropout": [0, 0.1]}` or `["dropout=0,0.1"]`.
            Several of them give every combination.
        seeds: The number of runs of each variant. Default: 3.
        train_file, validation_file, model_name_or_path: The data and the start of each run, as in `train`.
        output_dir: The folder for the runs, the table and the curves. Required.
        max_minutes, max_steps, num_train_epochs: The limit of each run. One is required, here or in `base`.
        **others: The other options of `train` that all runs share, such as `preset`.

    Returns:
        What results.json holds: for each variant, the `summary` of each metric and the single `runs`.

    Example:
        tercet.compare("gpt", {"dropout": [0, 0.1]}, train_file="plays.txt", output_dir="dropout", max_steps=500)
    """
    options = options_among(locals(), ALL_OPTIONS) | without_none(others)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise TercetError("compare runs in one process. Start it without a launcher.")
    study = plan_study(os.fspath(base), [vary] if isinstance(vary, str) else vary, seeds, options)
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
            outcome = _run_once(folder, ({} if "batch_examples" in settings else shared) | settings | {"seed": seed})
            # The default batch follows the width, and equal steps are an equal budget only with equal batches.
            shared = shared or {"batch_tokens": read_options_file(folder / "run.yaml").get("batch_tokens")}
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
    """Describe a value that JSON cannot hold: a path by its name, and a DataFrame or dataset by a hash of its rows."""
    return os.fspath(value) if isinstance(value, os.PathLike) else content_digest(find_sources(value, Source("")))


def write_results(folder: Path, outcomes: dict[str, list[Outcome]]) -> dict[str, Any]:
    """Write results.json, results.md and curves.svg. Returns what results.json holds."""
    all_runs = [run for runs in outcomes.values() for run in runs]
    candidates = (*_SHOWN, *(f"then_{name}" for name in _SHOWN), "parameters")
    columns = [name for name in candidates if any(name in run.metrics for run in all_runs)]
    results = {}
    for name, runs in outcomes.items():
        finished = [run.metrics for run in runs if not run.diverged]
        results[name] = {
            "summary": {column: summarize([one[column] for one in finished if column in one]) for column in columns},
            "runs": [vars(run) | {"folder": run.folder.relative_to(folder).as_posix()} for run in runs],
        }
    caption = "Validation figures: the mean ± the standard deviation over the seeds that did not diverge."
    page = f"{format_table(results)}\n\n{caption}\n\n![The loss of every run](curves.svg)\n"
    figures = json.dumps(results, indent=1, ensure_ascii=False) + "\n"
    with replacing(folder) as new:
        write_texts(new, {"results.md": page, "results.json": figures, "curves.svg": _draw_curves(outcomes) or ""})
    return results


def format_table(results: dict[str, Any]) -> str:
    """Format the results as a Markdown table, with a row for each variant."""
    columns = list(next(iter(results.values()))["summary"])
    rows = [["variant", "runs", "diverged", *columns], ["---"] * (3 + len(columns))]
    for name, variant in results.items():
        diverged = sum(run["diverged"] for run in variant["runs"])
        cells = [_format_cell(column, variant["summary"][column]) for column in columns]
        rows.append([_escape_markdown(name), str(len(variant["runs"])), str(diverged), *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def summarize(values: list[float]) -> dict[str, float | None] | None:
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": spread} if values else None


def _format_cell(column: str, summary: dict[str, Any] | None) -> str:
    if summary is None or column == "parameters":
        return f"{summary['mean']:,.0f}" if summary else "–"
    digits = 2 if column.endswith(("bleu", "chrf")) else 3
    return " ± ".join(f"{value:.{digits}f}" for value in summary.values() if value is not None)


def _escape_markdown(name: str) -> str:
    return "".join(f"\\{sign}" if sign in "\\|<>[]*`&" else sign for sign in " ".join(name.split()))


def _draw_curves(outcomes: dict[str, list[Outcome]]) -> str | None:
    """Draw the validation losses, which smoothing and dropout do not distort, or else the training losses."""
    logs = {name: [read_log(run.folder / "log.jsonl") for run in variant] for name, variant in outcomes.items()}
    enough = any(len(points_of(log, "eval_loss")) >= 4 for variant in logs.values() for log in variant)
    key, title = ("eval_loss", "validation loss") if enough else ("loss", "training loss")
    curves = [
        Curve(name, COLOURS[number % len(COLOURS)], points_of(log, key))
        for number, (name, variant) in enumerate(logs.items())
        for log in variant
    ]
    return draw_curves(f"{title}, by step; a line for each seed", curves, from_zero=False)
