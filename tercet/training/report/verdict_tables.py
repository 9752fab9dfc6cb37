"""Lays out the verdict in metrics.json as tables, and renders those for a terminal and a model card."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from .verdict import BASELINE_NAMES, PART_NAMES

_SCORES = ("accuracy", "exact_match", "f1", "pearson", "spearman", "recall_at_1", "mrr")
_MAX_LABELS = {"terminal": 20, "card": 100}
_MAX_MATRIX_LABELS = 12  # more would not fit on a line


class TextTable(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def verdict_tables(metrics: dict[str, Any], max_labels: int) -> list[TextTable]:
    """Return the comparison with the baselines and, if there are labels, their scores and the confusion matrix."""
    names = [name for name in _SCORES if name in metrics]
    rows = [["", *names], ["this model", *(f"{metrics[name]:.3f}" for name in names)]]
    if interval := metrics.get("interval"):
        rows.append(["its 95% interval", *("{:.3f} to {:.3f}".format(*interval[name]) for name in names)])
    for other, scores in (metrics.get("parts", {}) | metrics["baselines"]).items():
        figures = [f"{scores[name]:.3f}" if name in scores else "" for name in names]
        rows.append([(PART_NAMES | BASELINE_NAMES)[other].english, *figures])
    tables = [TextTable("Against the baselines", rows)]
    if per_label := metrics.get("per_label"):
        weakest = sorted(per_label.items(), key=lambda item: item[1]["f1"])[:max_labels]
        rows = [["label", "precision", "recall", "f1", "examples"]]
        rows += [[label, *(f"{one[name]:.3f}" for name in rows[0][1:4]), str(one["support"])] for label, one in weakest]
        tables.append(TextTable("By label, the weakest first", rows))
    if (confusion := metrics.get("confusion")) and len(confusion["labels"]) <= _MAX_MATRIX_LABELS:
        counts = [[label, *map(str, row)] for label, row in zip(confusion["labels"], confusion["matrix"], strict=True)]
        tables.append(TextTable("True labels (rows) and predictions (columns)", [["", *confusion["labels"]], *counts]))
    return tables


def as_terminal_text(metrics: dict[str, Any]) -> str:
    def width(cell: str) -> int:
        return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in cell)

    lines = []
    for title, rows in verdict_tables(metrics, _MAX_LABELS["terminal"]):
        cells = [["".join(filter(str.isprintable, cell[:40])) for cell in row] for row in rows]
        widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
        padded = ([cell + " " * (size - width(cell)) for cell, size in zip(row, widths, strict=True)] for row in cells)
        lines += [f"{title}:", *(f"  {'  '.join(row)}".rstrip() for row in padded)]
    return "\n".join(lines)


def as_markdown(metrics: dict[str, Any]) -> str:
    def line(row: Sequence[str]) -> str:  # as character references, no sign in a label can be markup
        return (
            "| " + " | ".join(re.sub(r"[^\w .,%()-]|_", lambda sign: f"&#{ord(sign[0])};", cell) for cell in row) + " |"
        )

    return "\n\n".join(
        "\n".join([f"### {title}\n", line(rows[0]), "|---" * len(rows[0]) + "|", *map(line, rows[1:])])
        for title, rows in verdict_tables(metrics, _MAX_LABELS["card"])
    )
