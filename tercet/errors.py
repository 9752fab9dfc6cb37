"""The one error type for a user's mistake."""

from collections.abc import Collection


class TercetError(ValueError):
    """Bad input, with a message that names the cause. The commands print it without a traceback."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise TercetError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")
