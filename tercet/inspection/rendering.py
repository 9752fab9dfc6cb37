"""Puts a report's numbers, and the files of `page/`, into one HTML file."""

import base64
import hashlib
import json
import math
from importlib import resources
from string import Template
from typing import Any

import numpy as np

_SCRIPTS = ("elements", "heatmap", "replay", "alignment", "heads", "contexts", "model_inputs", "main")
_LEVELS = 2**16 - 1
_MAX_POINTS = 1000  # on the loss curve


def render(report: dict[str, Any]) -> str:
    values = report | report["_details"]
    del values["_details"]
    log = values["log"]
    stride = 1 + len(log) // _MAX_POINTS
    kept = (line for number, line in enumerate(log) if number % stride == 0 or "eval_loss" in line)
    values["log"] = [{name: line.get(name) for name in ("step", "loss", "eval_loss")} for line in kept]
    # A key is visible if any head gives it weight. The untrained model gives some weight to every visible key.
    values["visible"] = {
        kind: np.maximum(weights, report["attention_before"][kind]).any(axis=1).astype(float)
        for kind, weights in report["attention"].items()
    }
    script = '"use strict";\n' + "\n".join(_read_page_file(f"{name}.js") for name in _SCRIPTS)
    # With `<` escaped, a user's text cannot close the script element.
    data = json.dumps(_to_json(values), separators=(",", ":")).replace("<", r"\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_read_page_file("page.html")).substitute(
        style=_read_page_file("page.css"), script=script, digest=digest, data=data
    )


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
