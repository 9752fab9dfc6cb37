"""An option's value as users write it, in a flag or a file, brought to its type and held to its rules."""

import difflib
import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

import yaml

from ..errors import TercetError, check_choice

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def option_type(annotation: Any) -> type:
    """`list` for `list[str] | None`."""
    kind = get_args(annotation)[0] if get_args(annotation) else annotation
    return getattr(kind, "__origin__", kind)


def refuse_unknown(what: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            raise TercetError(f"Unknown {what} {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def checked(name: str, value: Any, kind: type, rules: Mapping[str, Any]) -> Any:
    try:
        value = _converted(value, kind)
    except (ValueError, TypeError, KeyError, yaml.YAMLError):
        expected = {int: "a whole number", float: "a number", bool: "true or false", dict: "of the form a=1,b=2"}
        raise TercetError(f"--{name} must be {expected.get(kind, 'text')}, not {value!r}.") from None
    if "choices" in rules:
        check_choice(f"--{name}", value, rules["choices"])
    if kind in (int, float):
        least, below = rules.get("least"), rules.get("below", math.inf)
        if not (value > 0 if least is None else value >= least) or not value < below:
            lower = "above 0" if least is None else f"at least {least}"
            upper = f" and below {below}" if below < math.inf else ""
            raise TercetError(f"--{name} must be {lower}{upper}, not {value}.")
    return value


def _converted(value: Any, kind: type) -> Any:
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if kind is list and isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if kind is list:
        return [str(item).strip() for item in (value.split(",") if isinstance(value, str) else value)]
    if kind is dict and isinstance(value, str):
        # As a YAML mapping, so that numbers, truth values and [lists] get their types.
        parsed = yaml.safe_load("{" + value.replace("=", ": ") + "}")
        if value.count("=") < len(parsed):
            raise ValueError(value)
        return {key: _with_exponent(item) for key, item in parsed.items()}
    if kind is str:
        return str(value) if isinstance(value, int) else os.fspath(value)
    return dict(value) if kind is dict else kind(str(value))


def _with_exponent(value: Any) -> Any:
    """YAML takes 1e-5 for text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def read_options(path: str) -> dict[str, Any]:
    try:
        values = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise TercetError(f"Cannot read the options in {path}: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise TercetError(f"{path} must map option names to values.")
    return {
        str(key).replace("-", "_"): value for key, value in values.items() if key != "versions" and value is not None
    }
