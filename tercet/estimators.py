"""Offers a classifier and an embedder to scikit-learn."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .architectures.loading import load
from .configuration.heads import SINGLE_LABEL
from .data.cells import MISSING_VALUES
from .data.languages import guess_language
from .data.sources.datasets import is_missing
from .errors import TercetError
from .hub.model_card import replacing_model
from .inference.embed import embed
from .inference.predict import predict
from .inference.torch_loading import load_to_embed
from .options.groups import AUTO
from .options.keywords import FilePath, TrainKeywords
from .storage.output_folder import claim_folder
from .storage.own_files import FILE_LIST, own_files
from .tasks.classification.labels import label_key
from .tasks.needs import Tuning
from .tasks.spec import FROZEN
from .training.run import train
from .training.setup.auto import suitable_models
from .training.setup.plan import NEED_STEPS
from .utils.devices import using_device
from .utils.logging import logger, without_transformers_bars


class _TextEstimator(BaseEstimator):
    verbose: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    @contextmanager
    def _running(self, device: str | None) -> Iterator[None]:
        level = logger.level
        logger.setLevel(level if self.verbose else logging.ERROR)
        try:
            with using_device(device), without_transformers_bars():
                yield
        finally:
            logger.setLevel(level)


class Classifier(ClassifierMixin, _TextEstimator):
    """Gives each text one label, as a scikit-learn estimator with `fit`, `predict`, `predict_proba` and `score`.

    `X` is a list, an array or a Series of texts, or a table with one column of texts or two for pairs. Without a limit
    or a `method`, the encoder stays frozen, which is quick. After `fit`, `classes_` holds the labels in their own type,
    and `metrics_` holds what `tercet.train` returns.

    Args:
        model_name_or_path: The folder or Hub model to start from. `auto` chooses one, and None starts a new model.
        max_minutes, max_steps, num_train_epochs: The limits of each `fit`, as in `train`.
        verbose: Whether to show notices and progress bars.
        **options: Other options of `train`, such as `method` and `seed`. A grid search can vary any of them.

    Example:
        scores = sklearn.model_selection.cross_val_score(tercet.Classifier(), texts, labels)
    """

    def __init__(
        self,
        model_name_or_path: FilePath | None = AUTO,
        *,
        max_minutes: float | None = None,
        max_steps: int | None = None,
        num_train_epochs: float | None = None,
        verbose: bool = False,
        **options: Unpack[TrainKeywords],
    ) -> None:
        self.model_name_or_path = model_name_or_path
        self.max_minutes = max_minutes
        self.max_steps = max_steps
        self.num_train_epochs = num_train_epochs
        self.verbose = verbose
        self._options: dict[str, Any] = dict(options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        named = super().get_params()
        self._options |= {name: value for name, value in params.items() if name not in named}
        self.__dict__.update({name: value for name, value in params.items() if name in named})
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the texts `X` and their labels `y`. A row without a text or without a label is left out."""
        rows = _text_rows(X, ("text", "text_pair"))
        labels = np.asarray(y, dtype=object)
        if labels.shape not in ((len(rows),), (len(rows), 1)):
            raise TercetError(
                f"y must hold one label for each of the {len(rows):,} texts, but its shape is {labels.shape}. "
                "For several labels for each text, use tercet.train."
            )
        labelled = [(row, label) for row, label in zip(rows, labels.ravel(), strict=True) if _as_text(label).strip()]
        values = np.array([label for _, label in labelled])
        if not labelled or type_of_target(values) not in ("binary", "multiclass"):
            raise TercetError("y must hold classes, such as strings or whole numbers. For scores, use tercet.train.")
        classes, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        names = _label_names(classes)
        cells = [[name] if name.lower() in MISSING_VALUES else name for name in names]  # in a list, `-` is a label
        data = [row | {"label": cells[index]} for (row, _), index in zip(labelled, indices, strict=True)]

        options = {name: value for name, value in self.get_params().items() if value is not None and name != "verbose"}
        options.setdefault("cache", False)
        if self.model_name_or_path and not options.keys() & {"max_minutes", *NEED_STEPS}:
            options.setdefault("method", FROZEN)
        with TemporaryDirectory() as temporary, self._running(options.get("device")):
            folder = Path(temporary, "classifier")
            fixed = {"train_file": data, "columns": list(data[0]), "problem_type": SINGLE_LABEL, "output_dir": folder}
            options |= fixed
            self.metrics_ = train("classify", **options)
            self._files = {name: (folder / name).read_bytes() for name in own_files(folder) if name != FILE_LIST}
        self.__dict__.pop("_loaded", None)
        self.classes_ = classes
        self._names, self._columns, self._shares = names, list(rows[0]), counts / counts.sum()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities (texts, classes). An empty text gets each label's share of the training rows."""
        check_is_fitted(self)
        rows = _text_rows(X, self._columns)
        with self._running(self._options.get("device")):
            model, tokenizer = self._loaded
            results = predict(model, rows, tokenizer=tokenizer, columns=self._columns)
        probabilities = np.tile(self._shares, (len(rows), 1))
        for row, result in enumerate(results or ()):
            if scores := {label_key(name): score for name, score in result["scores"].items()}:
                probabilities[row] = [scores.get(label_key(name), 0) for name in self._names]
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each text."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: FilePath, overwrite: bool = False) -> None:
        """Write the folder that `tercet train classify` writes: the model, its card, its metrics and its report."""
        check_is_fitted(self)
        with claim_folder(Path(folder), overwrite), replacing_model(Path(folder)) as new:
            _write_files(new, self._files)

    @cached_property
    def _loaded(self) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            _write_files(Path(folder), self._files)
            return load(folder)

    def __getstate__(self) -> dict[str, Any]:
        """Store only the model's files, which later releases and other devices can load."""
        return {name: value for name, value in super().__getstate__().items() if name != "_loaded"}


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _TextEstimator):
    """Turns texts into vectors, as a scikit-learn transformer. The encoder is not trained.

    Args:
        model_name_or_path: A folder or a Hub name. With `auto`, `fit` chooses an encoder for the texts' language.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        verbose: Whether to show notices and progress bars.

    Example:
        sklearn.pipeline.make_pipeline(tercet.Embedder(), sklearn.linear_model.LogisticRegression()).fit(texts, labels)
    """

    def __init__(
        self, model_name_or_path: FilePath = AUTO, *, device: str | None = None, verbose: bool = False
    ) -> None:
        self.model_name_or_path = model_name_or_path
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the encoder. Its name is then in `model_name_`."""
        texts = [row["text"] for row in _text_rows(X, ("text",))]
        self.model_name_ = self.model_name_or_path
        if self.model_name_ == AUTO:
            self.model_name_ = suitable_models(Tuning("similarity"), guess_language(texts), is_frozen=False)[0].name
        with self._running(self.device):
            self._loaded = load_to_embed(self.model_name_, None)
        self._n_features_out = self._loaded.config.hidden_size
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors (texts, width) of `tercet.embed`. A text that the vocabulary cannot read gets zeros."""
        check_is_fitted(self)
        texts = [row["text"] for row in _text_rows(X, ("text",))]
        with self._running(self.device):
            return np.nan_to_num(embed(self._loaded.model, texts, tokenizer=self._loaded.tokenizer))


def _text_rows(X: Any, columns: Sequence[str]) -> list[dict[str, str]]:
    """Return each row of `X` with its texts under the first of the names `columns`."""
    cells = np.asarray(X, dtype=object)
    cells = cells[:, None] if cells.ndim == 1 else cells
    if cells.ndim != 2 or not 0 < cells.shape[1] <= len(columns):
        pairs = ", or two for pairs" if len(columns) > 1 else ""
        raise TercetError(f"X must be a list of texts, or have one column of texts{pairs}. Its shape is {cells.shape}.")
    return [dict(zip(columns, map(_as_text, row), strict=False)) for row in cells]


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple | set | np.ndarray | bytes):
        raise TercetError(f"Expected a text or a label, not {value!r:.40}.")
    return "" if is_missing(value) else str(value)


def _label_names(classes: np.ndarray) -> list[str]:
    """Name the classes for the model. Classes that training would merge, such as `Good` and `good`, get numbers."""
    names = [str(label).strip() for label in classes]
    keys = Counter(map(label_key, names))
    return [name if keys[label_key(name)] == 1 else f"{name} ({index})" for index, name in enumerate(names)]


def _write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
