"""Puts a report's numbers, and the files of `page/`, into one HTML file."""

import base64
import hashlib
import json
import math
from importlib import resources
from string import Template
from typing import Any

import numpy as np

_SCRIPTS = ("elements", "heatmap", "replay", "alignment", "heads", "contexts", "sight", "main")
_LEVELS = 2**16 - 1
_MOST_POINTS = 1000  # of the loss curve


def render(report: dict[str, Any]) -> str:
    values = report | report["_details"]
    del values["_details"]
    log, every = values["log"], 1 + len(values["log"]) // _MOST_POINTS
    kept = (line for number, line in enumerate(log) if number % every == 0 or "eval_loss" in line)
    values["log"] = [{name: line.get(name) for name in ("step", "loss", "eval_loss")} for line in kept]
    # Some weight is the sign of a key that may be seen. Random weights give every such key some.
    values["visible"] = {
        kind: np.maximum(weights, report["attention_before"][kind]).any(axis=1).astype(float)
        for kind, weights in report["attention"].items()
    }
    script = '"use strict";\n' + "\n".join(_file(f"{name}.js") for name in _SCRIPTS)
    # With `<` escaped, no text can end the element that holds it.
    data = json.dumps(_plain(values), separators=(",", ":")).replace("<", r"\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_file("page.html")).substitute(style=_file("page.css"), script=script, digest=digest, data=data)


def _file(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _plain(value: Any) -> Any:
    """An array becomes its shape, its range, and 16 bits for each number."""
    if isinstance(value, np.ndarray):
        numbers = np.nan_to_num(value.astype(np.float64), posinf=0, neginf=0)
        low, high = float(numbers.min()), float(numbers.max())
        levels = np.round((numbers - low) / (high - low or 1) * _LEVELS).astype("<u2")
        return {"shape": value.shape, "low": low, "high": high, "levels": base64.b64encode(levels.tobytes()).decode()}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
