"""The seq2seq Transformer, BERT and GPT from one block. Importing it registers them with the `Auto*` classes."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if "TERCET_DEFER_MODELS" not in os.environ:  # the `tercet` command reads its options before it waits for torch
    from .model_api import *  # noqa: F403

if TYPE_CHECKING:
    from .api import *  # noqa: F403
    from .estimators import Classifier as Classifier
    from .estimators import Embedder as Embedder
else:
    _ESTIMATORS = ("Classifier", "Embedder")  # only these wait for scikit-learn to load

    def __getattr__(name: str) -> Any:
        """Import the commands when one is first used, so that loading a model does not wait for the trainer."""
        if name == "__all__":
            names = [*vars(import_module("tercet.api")), *_ESTIMATORS]
            return sorted(name for name in names if not name.startswith("_"))
        if name in _ESTIMATORS:
            return getattr(import_module("tercet.estimators"), name)
        if not name.startswith("_") and hasattr(api := import_module("tercet.api"), name):
            return getattr(api, name)
        raise AttributeError(f"module 'tercet' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
