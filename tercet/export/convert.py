"""Converts a model, with its tokenizer, for tercet or for another runtime."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import torch
from transformers import AutoConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.auto_classes import model_class
from ..architectures.model_command import model_command
from ..architectures.registry import ARCHITECTURES
from ..architectures.stored_model import OUR_CONFIGS, StoredModel, read_settings
from ..configuration.heads import BASE, Head, head_of
from ..configuration.parts import BUILT_IN
from ..configuration.task_facts import ClassifierFacts, TranslationFacts
from ..errors import TercetError, check_choice, require_extra
from ..hub.download import (
    ModelArgument,
    TokenizerArgument,
    has_tokenizer,
    origin_of,
    quiet_loading,
    resolve_tokenizer,
)
from ..hub.files import split_revision
from ..modeling.backbone.part_files import is_users
from ..tokenization.handover import fit_to_model
from ..utils.logging import logger, without_transformers_bars
from .checks import check_same_model
from .exporter import Exporter
from .registry import QUANTIZATIONS, TARGETS, targets_with


@model_command
def convert(
    model: ModelArgument,
    output_dir: str | os.PathLike[str],
    *,
    to: str,
    quantization: str | None = None,
    drop_ngrams: bool = False,
    overwrite_output_dir: bool = False,
    tokenizer: TokenizerArgument = None,
    sample_texts: Sequence[str] | None = None,
    revision: str | None = None,
) -> Path:
    """Convert a model and its tokenizer for another runtime, or import a model into tercet.

    The result is compared with the model on a sample. Nothing reaches `output_dir` unless the outputs agree.

    Args:
        model: A folder, a Hub name or a loaded model. A loaded model is not changed.
        output_dir: The folder to write. For `gguf`, the file, which gets a Modelfile for Ollama beside it.
        to: The target: `tercet`, `transformers`, `ctranslate2`, `onnx` or `gguf`.
        quantization: `int8` for `ctranslate2` or `onnx`, and `q8_0` for `gguf`. Default: f16 for `gguf`, else fp32.
        drop_ngrams: Whether to leave out a classifier's n-gram part, which the classes of transformers cannot hold.
        overwrite_output_dir: Whether to write into a folder that is not empty, or to replace a GGUF file.
        tokenizer: A folder, a Hub name or a tokenizer. Default: the tokenizer where the model was loaded from.
        sample_texts: The texts on which rounded weights are compared with the model. A result whose predictions
            moved too far is refused. Default: a few built-in sentences.
        revision: A branch, a tag or a commit of a model on the Hub. Default: the main branch.

    Returns:
        The path of `output_dir`.

    Example:
        >>> tercet.convert("en-zh", "en-zh-ct2", to="ctranslate2", quantization="int8")
        PosixPath('en-zh-ct2')
    """
    if sample_texts is not None:
        sample_texts = [sample_texts] if isinstance(sample_texts, str) else list(sample_texts)
    _check_options(to, quantization, sample_texts)
    origin = origin_of(model)
    destination = Path(output_dir)
    if origin and destination.resolve() == Path(origin).resolve():
        raise TercetError(f"Converting into {output_dir} would replace the source. Choose another folder.")
    exporter = _exporter_class(to)(destination, overwrite_output_dir, origin, quantization, sample_texts)
    exporter.check_destination()

    imported = _import_model(model)
    drops = drop_ngrams and getattr(imported, "ngrams", None) is not None
    if drops:
        _drop_ngrams(imported)
    if tokenizer is not None or (origin and has_tokenizer(origin)):
        tokenizer = fit_to_model(resolve_tokenizer(model, tokenizer), imported.config, head_of(type(imported)))
    try:
        _check_class(imported, to)
        exporter.check(imported, tokenizer)
    except TercetError as error:
        raise TercetError(f"{error} {_other_routes(exporter, imported, tokenizer)}") from error
    if tokenizer is None and (exporter.needs_tokenizer or sample_texts is not None):
        tokenizer = resolve_tokenizer(model, None)  # which says why there is none
    if tokenizer is None:
        logger.warning(f"{origin or 'The model'} has no tokenizer, so the result has none.")
    if to != "tercet":
        _warn_of_other_inputs(imported)
    if not drops:
        _verify_import(model, imported)
    with exporter.staging() as path, without_transformers_bars(), torch.no_grad():
        exporter.write(imported, tokenizer, path)
    return destination


def _exporter_class(target: str) -> type[Exporter]:
    module, _, class_name = TARGETS[target].exporter.partition(".")
    return getattr(import_module(f".{module}", __package__), class_name)


def _drop_ngrams(model: PreTrainedModel) -> None:
    if not model.config.num_hidden_layers:
        raise TercetError("This classifier is its n-gram part alone, so --drop_ngrams would leave nothing.")
    if not model.ngrams.mix[0]:
        logger.warning(
            "This classifier's encoder added nothing to its n-gram part in validation, and is not calibrated."
        )
    model.ngrams = model.config.ngram_shape = None


def _check_class(model: PreTrainedModel, target: str) -> None:
    if is_users(type(model)) and target not in ("tercet", "onnx"):  # these two save the code, or trace it
        base = model_class(model.config.family, head_of(type(model))).__name__
        raise TercetError(
            f"--to {target} cannot hold the code of the subclass {type(model).__name__}. To drop that code, load the "
            f"folder with tercet.{base}.from_pretrained, and convert that model."
        )


def has_own_code(model: PreTrainedModel) -> bool:
    """Return whether the model is a user's subclass, or has a part of a user's own."""
    return is_users(type(model)) or any(getattr(model.config, name) not in known for name, known in BUILT_IN.items())


def _other_routes(refusing: Exporter, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> str:
    """Say which targets take a model that one has refused. A user's own code may not be traceable for ONNX."""
    targets = []
    for target in [] if has_own_code(model) else [name for name in TARGETS if name != "tercet"]:
        with suppress(TercetError, ImportError):
            _exporter_class(target)(**vars(refusing)).check(model, tokenizer)
            targets.append(f"--to {target}")
    if targets:
        return f"This model converts with {' or '.join(targets)}."
    return "A folder of tercet's carries its code, so transformers runs this model with trust_remote_code=True."


def _warn_of_other_inputs(model: PreTrainedModel) -> None:
    """Name what tercet does to this model's inputs, and no saved tokenizer can do."""
    if (cut := ClassifierFacts.read(model.config).tercet_long_texts) not in (None, "head"):
        logger.warning(f"Only tercet reads a long text with --long_texts {cut}. Other programs read its head.")
    if prefix := TranslationFacts.read(model.config).source_prefix:
        logger.warning(f"The model was trained with {prefix!r} before each source. Other programs must add that text.")


def _check_options(to: str, quantization: str | None, sample_texts: Sequence[str] | None) -> None:
    check_choice("target", to, TARGETS)
    if quantization is not None:
        check_choice("quantization", quantization, QUANTIZATIONS)
        if quantization not in TARGETS[to].quantizations:
            raise TercetError(f"--quantization needs --to {' or '.join(targets_with(quantization))}.")
    if sample_texts is not None and to != "gguf" and quantization is None:
        raise TercetError("A sample (--sample_file, sample_texts) needs --quantization, or --to gguf.")
    if sample_texts == []:
        raise TercetError("The sample (--sample_file, sample_texts) holds no text.")
    require_extra(to, *TARGETS[to].libraries)


def _import_model(model: ModelArgument) -> PreTrainedModel:
    """Build a new tercet model from `model`, and report the weights that it leaves out."""
    stored = StoredModel.of(model)
    if not stored.head.takes_text:
        raise TercetError(f"{stored.name} is a {stored.config.family} model, which no other runtime takes.")
    imported = stored.build(stored.model_class())
    kept = {name.removeprefix("model.") for name in imported.state_dict()}
    if unused := sorted(name for name in stored.weights if name.removeprefix("model.") not in kept):
        logger.warning(f"Left out, since a {type(imported).__name__} does not use them: {', '.join(unused)}.")
    return imported


def _verify_import(model: ModelArgument, imported: PreTrainedModel) -> None:
    """Check that the imported model gives the outputs of the model that the user named."""
    head = head_of(type(imported))
    with quiet_loading():  # transformers would list the heads that the file holds and the class lacks
        original = copy_in_fp32(model) if isinstance(model, PreTrainedModel) else _load_stock(os.fspath(model), head)
    if original is not None:
        # ELECTRA's discriminator is imported without its head.
        check_same_model("tercet", imported, original.base_model if head is BASE else original)


def _load_stock(name: str, head: Head) -> PreTrainedModel | None:
    """Load a model with transformers' own class. Returns None for tercet's models, whose weights keep their names."""
    settings = read_settings(name)
    if settings["model_type"] in OUR_CONFIGS:
        return None
    stock_class = ARCHITECTURES[settings["model_type"]].stock_class(head)
    config = AutoConfig.for_model(**settings)
    name, revision = split_revision(name)
    options = {"dtype": torch.float32, "weights_only": True, "local_files_only": True}  # the files are in the cache
    return stock_class.from_pretrained(name, revision=revision, config=config, **options)


def copy_in_fp32(model: PreTrainedModel) -> PreTrainedModel:
    """Return a copy of a loaded model in fp32, on the CPU and in evaluation mode."""
    if model.dtype == torch.float32:
        return copy.deepcopy(model).cpu().eval()
    # A cast would keep the rounding of computed tables, such as sinusoids. Loading computes the tables again.
    config = copy.deepcopy(model.config)
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    return type(model).from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
