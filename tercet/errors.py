"""Defines the one error type for a user's mistake, and two checks that raise that error."""

from collections.abc import Collection
from importlib.util import find_spec


class TercetError(ValueError):
    """Reports bad input. The message names the cause and the cure, and the commands print it without a traceback.

    Example:
        >>> tercet.register_part("norm_type", "layernorm")
        Traceback (most recent call last):
        tercet.errors.TercetError: 'layernorm' is a built-in norm_type. Give your part another name.
    """


class Diverged(TercetError):
    """Reports that the training loss has become NaN or infinite."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise TercetError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error that says how to install the optional `extra`, if one of its `modules` is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise TercetError(
            f"This feature needs {' and '.join(missing)}. In tercet's folder, run: pip install '.[{extra}]'"
        )
