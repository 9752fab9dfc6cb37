"""Writes the results of a comparison: a table of means and spreads, the curves, and every figure as JSON."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hub.download import read_log
from ..utils.files import write_texts
from ..utils.output_folder import replacing
from ..utils.plotting import COLOURS, Curve, draw_curves, points_of

_SHOWN = ("loss", "bleu", "chrf", "exact_match", "rougeL", "bits_per_byte", "accuracy", "f1", "pearson", "mae")


@dataclass(frozen=True)
class Outcome:
    seed: int
    folder: Path
    metrics: dict[str, Any]
    diverged: bool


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
