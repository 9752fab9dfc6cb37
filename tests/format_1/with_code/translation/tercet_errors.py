"""The one error type for a user's mistake."""

from collections.abc import Collection
from importlib.util import find_spec


class TercetError(ValueError):
    """Bad input, with a message that names the cause. The commands print it without a traceback."""


class Diverged(TercetError):
    """A run whose loss is no longer a number."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise TercetError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise TercetError(f"This needs {' and '.join(missing)}. In tercet's folder, run: pip install '.[{extra}]'")
