"""Adds what all public functions that take a model have in common."""

import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, TypeVar, cast

from ..options.fields import refuse_unknown
from ..utils.devices import using_device

Function = TypeVar("Function", bound=Callable[..., Any])


def model_command(function: Function) -> Function:
    """Apply the keywords `device` and `revision` to a function whose first argument is a model.

    A loaded model is in evaluation mode for the time of the call. An unknown keyword raises a `TercetError`.
    """
    known = inspect.signature(function).parameters

    @wraps(function)
    def run(model: Any, *arguments: Any, device: str | None = None, revision: str | None = None, **options: Any) -> Any:
        refuse_unknown("option", options, known)
        with using_device(device), ExitStack() as on_exit:
            if hasattr(model, "eval"):
                on_exit.callback(model.train, model.training)
                model.eval()
            return function(at_revision(model, revision), *arguments, **options)

    return cast(Function, run)


def at_revision(model: Any, revision: str | None) -> Any:
    """Return a Hub name with its commit, so that all its files come from that one. Any other model stays as it is."""
    is_name = isinstance(model, str) or (revision and isinstance(model, os.PathLike))
    if not is_name or (os.path.exists(model) and not revision):
        return model
    from ..hub.files import pin_revision  # the Hub's client takes a third of a second to import

    return pin_revision(os.fspath(model), revision)
