"""The results of a study: a table of means and spreads, the curves, and every figure as JSON."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hub.download import read_log
from ..utils.plotting import COLOURS, Curve, draw_curves, points_of

_SHOWN = ("loss", "bleu", "chrf", "exact_match", "rougeL", "bits_per_byte", "accuracy", "f1", "pearson", "mae")


@dataclass
class Outcome:
    seed: int
    folder: Path
    metrics: dict[str, Any]
    diverged: bool


def write_results(folder: Path, outcomes: dict[str, list[Outcome]]) -> str:
    """Returns the table."""
    runs = [run for variant in outcomes.values() for run in variant]
    names = (*_SHOWN, *(f"then_{name}" for name in _SHOWN), "parameters")
    columns = [name for name in names if any(name in run.metrics for run in runs)]
    rows, record = [["variant", "runs", "diverged", *columns], ["---"] * (3 + len(columns))], {}
    for name, variant in outcomes.items():
        sound = [run.metrics for run in variant if not run.diverged]
        summary = {column: summarize([one[column] for one in sound if column in one]) for column in columns}
        counts = len(variant), len(variant) - len(sound)
        rows.append([_as_text(name), *map(str, counts), *(_cell(column, summary[column]) for column in columns)])
        each = [vars(run) | {"folder": run.folder.relative_to(folder).as_posix()} for run in variant]
        record[name] = {"summary": summary, "runs": each}
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    how = "Validation figures: the mean ± the standard deviation over the seeds that did not diverge."
    (folder / "results.md").write_text(f"{table}\n\n{how}\n\n![The loss of every run](curves.svg)\n", "utf-8")
    (folder / "results.json").write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", "utf-8")
    (folder / "curves.svg").write_text(_curves(outcomes) or "", "utf-8")
    return table


def summarize(values: list[float]) -> dict[str, float | None] | None:
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "deviation": spread} if values else None


def _cell(column: str, summary: dict[str, Any] | None) -> str:
    if summary is None or column == "parameters":
        return f"{summary['mean']:,.0f}" if summary else "–"
    digits = 2 if column.endswith(("bleu", "chrf")) else 3
    return " ± ".join(f"{value:.{digits}f}" for value in summary.values() if value is not None)


def _as_text(name: str) -> str:
    return "".join(f"\\{sign}" if sign in "\\|<>[]*`&" else sign for sign in " ".join(name.split()))


def _curves(outcomes: dict[str, list[Outcome]]) -> str | None:
    """Validation losses compare across label smoothing and dropout. With too few of them, the training losses."""
    logs = {name: [read_log(run.folder / "log.jsonl") for run in variant] for name, variant in outcomes.items()}
    enough = any(len(points_of(log, "eval_loss")) >= 4 for variant in logs.values() for log in variant)
    key, title = ("eval_loss", "validation loss") if enough else ("loss", "training loss")
    curves = [
        Curve(name, COLOURS[number % len(COLOURS)], points_of(log, key))
        for number, (name, variant) in enumerate(logs.items())
        for log in variant
    ]
    return draw_curves(f"{title}, by step; a line for each seed", curves, from_zero=False)
