"""Puts a report's numbers, and the files of `page/`, into one HTML file."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np
import yaml

_SHARED = ("language", "elements", "tips", "chart", "frame")
_VIEWS = ("tokens", "heatmap", "replay", "alignment", "heads", "contexts", "model_inputs", "main")
_LEVELS = 2**16 - 1
_MAX_POINTS = 1000  # on the loss curve


def render(report: dict[str, Any]) -> str:
    values = report | report["_details"]
    del values["_details"]
    values["log"] = _curve(values["log"], [snapshot["step"] for snapshot in values["replay"]])
    # A key is visible if any head gives it weight. The untrained model gives some weight to every visible key.
    values["visible"] = {
        kind: np.maximum(weights, report["attention_before"][kind]).any(axis=1).astype(float)
        for kind, weights in report["attention"].items()
    }
    return _page(values, _VIEWS, ["texts"])


def render_verdict(values: dict[str, Any]) -> str:
    """Return the page that says how good a classifier or a tagger is."""
    return _page(values, ["verdict"], ["texts", "verdict_texts"])


def _page(values: dict[str, Any], scripts: Sequence[str], text_files: Sequence[str]) -> str:
    script = '"use strict";\n' + "\n".join(_read_page_file(f"{name}.js") for name in (*_SHARED, *scripts))
    texts = yaml.safe_load("\n".join(_read_page_file(f"{name}.yaml") for name in text_files))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_read_page_file("page.html")).substitute(
        style=_read_page_file("page.css"), script=script, digest=digest, data=_embedded(values), texts=_embedded(texts)
    )


def _curve(log: list[dict[str, Any]], snapshot_steps: list[int]) -> list[dict[str, Any]]:
    """Return the points of the loss curve. A point's training loss is the mean from `first_step` to `step`.

    A long log is thinned, but keeps each evaluation and each point that covers a snapshot.
    """
    stride = 1 + len(log) // _MAX_POINTS
    points = []
    for number, line in enumerate(log):
        first_step = log[number - 1]["step"] + 1 if number else 1
        covers_a_snapshot = any(first_step <= step <= line["step"] for step in snapshot_steps)
        if number % stride == 0 or "eval_loss" in line or covers_a_snapshot:
            points.append({"first_step": first_step} | {name: line.get(name) for name in ("step", "loss", "eval_loss")})
    return points


def _embedded(value: Any) -> str:
    """Return JSON for a script element. With `<` escaped, a user's text cannot close the element."""
    return json.dumps(_to_json(value), separators=(",", ":")).replace("<", r"\u003c")


def _read_page_file(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _to_json(value: Any) -> Any:
    """Convert a value for JSON. An array becomes its shape, its range, and 16 bits for each number."""
    if isinstance(value, np.ndarray):
        numbers = np.nan_to_num(value.astype(np.float64), posinf=0, neginf=0)
        low, high = float(numbers.min()), float(numbers.max())
        levels = np.round((numbers - low) / (high - low or 1) * _LEVELS).astype("<u2")
        return {"shape": value.shape, "low": low, "high": high, "levels": base64.b64encode(levels.tobytes()).decode()}
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
