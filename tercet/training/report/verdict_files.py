"""Writes errors.csv and report.html for a model that gives labels. They hold the user's rows, so none is uploaded."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data.corpus.run_sources import Split, sources_of
from ...inspection.rendering import render_verdict
from ...metrics.label_metrics import Judgement, accuracy_by_share, label_pairs
from ...storage.files import write_texts
from ..method import TrainedModel
from .final_report import Report
from .verdict import BASELINE_NAMES, PART_NAMES
from .wrong_rows import WrongRow, find_wrong_rows, write_errors

_MIN_LOOKUP_SECONDS = 2.0
_MAX_ROWS = 2000  # on the page; errors.csv has all
_MAX_CHARACTERS = 600  # of a text on the page
_MAX_PAIRS = 10
_MAX_FILES = 3  # that are named


def write_verdict_files(folder: Path, trained: TrainedModel, report: Report) -> None:
    if not report.judgements:
        return
    prepared = trained.prepared
    request, sources = prepared.run.request, prepared.corpus.sources
    scored = sources_of(sources.validation or sources.training)
    readable = [source for source in scored if not (request.data.streaming and source.objects)]
    places = [getattr(record, "where", "") for record in report.records]
    wrong = find_wrong_rows(report.judgements, places, readable, max(_MIN_LOOKUP_SECONDS, prepared.budget.left()))
    write_errors(folder / "errors.csv", wrong)
    start = request.model.model_name_or_path
    about = {
        "name": Path(request.output.output_dir).resolve().name,
        "head": prepared.needs.head.suffix,
        "start": Path(start).resolve().name if start and Path(start).exists() else start,
        "is_pretrained": prepared.run.spec.start.is_pretrained,
        "training": _names(sources.training),
        "validation": _names(sources.validation),
        "f1_average": prepared.evaluator.f1_average,
    }
    write_texts(folder, {"report.html": verdict_page(report, wrong, about)})


def _names(split: Split) -> str:
    """Name the files of a split without their folders, since the page may be passed on."""
    names = [Path(source.name).name if source.objects is None else source.name for source in sources_of(split)]
    return ", ".join([*names[:_MAX_FILES], "…"] if len(names) > _MAX_FILES else names)


def verdict_page(report: Report, wrong: Sequence[WrongRow], about: dict[str, Any]) -> str:
    confused = Counter(pair for one in wrong for pair in _confusions(one.judgement))
    has_several_files = len({one.file for one in wrong}) > 1
    rows = [
        {
            "file": Path(one.file).name if has_several_files else "",
            "number": one.number,
            "text": _shortened(one.judgement.text),
            "true": one.true,
            "predicted": one.predicted,
            "score": round(one.judgement.confidence, 4),
            "pairs": _confusions(one.judgement),
        }
        for one in wrong[:_MAX_ROWS]
    ]
    return render_verdict(
        about
        | {
            "metrics": report.metrics,
            "verdict": report.verdict,
            "warning": report.warning,
            "names": PART_NAMES | BASELINE_NAMES,
            "confused": confused.most_common(_MAX_PAIRS),
            "curve": _curve(report),
            "wrong": rows,
            "wrong_total": len(wrong),
        }
    )


def _confusions(judgement: Judgement) -> list[tuple[str, str]]:
    return [(true, predicted) for true, predicted in label_pairs(judgement) if true != predicted]


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"


def _curve(report: Report) -> list[tuple[float, float, float]]:
    """Return points of the share of rows, their accuracy, and the lowest score among them.

    Only with one label for each row is a judgement's confidence independent of the true labels.
    """
    judgements = report.judgements
    if all(one.true.keys() == one.predicted.keys() == {0} for one in judgements):
        is_right = np.array([one.true == one.predicted for one in judgements])
        return accuracy_by_share(np.array([one.confidence for one in judgements]), is_right)
    levels = report.metrics.get("review", ())
    points = {(one["share"], one["accuracy"], one["threshold"]) for one in levels if one["share"]}
    return sorted({*points, (1.0, report.metrics["accuracy"], 0.0)}) if points else []
