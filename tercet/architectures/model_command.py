"""Adds what every command that takes a model has in common: the device and the revision."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from ..utils.devices import using_device

Result = TypeVar("Result")


def model_command(function: Callable[..., Result]) -> Callable[..., Result]:
    """Give a function whose first argument is a model the keywords `device` and `revision`."""

    @wraps(function)
    def run(
        model: Any, *arguments: Any, device: str | None = None, revision: str | None = None, **options: Any
    ) -> Result:
        with using_device(device):
            return function(at_revision(model, revision), *arguments, **options)

    return run


def at_revision(model: Any, revision: str | None) -> Any:
    """Return a Hub name with its commit, so that all its files come from that one. Any other model stays as it is."""
    is_name = isinstance(model, str) or (revision and isinstance(model, os.PathLike))
    if not is_name or (os.path.exists(model) and not revision):
        return model
    from ..hub.files import pin_revision  # the Hub's client takes a third of a second to import

    return pin_revision(os.fspath(model), revision)
