"""Converts a model, with its tokenizer, into a folder for tercet or for another runtime."""

import copy
import os
from importlib import import_module
from pathlib import Path

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.stored_model import OUR_CONFIGS, StoredModel
from ..errors import TercetError, check_choice
from ..hub.download import (
    ModelArgument,
    TokenizerArgument,
    has_tokenizer,
    origin_of,
    quiet_loading,
    read_json_file,
    resolve_tokenizer,
)
from ..hub.model_card import CardInfo, write_card
from ..utils.files import check_output, replacing
from ..utils.logging import logger, without_transformers_bars
from .exporter import Exporter
from .registry import QUANTIZATIONS, TARGETS, targets_with
from .verify import check_same, sample_batch


def convert(
    model: ModelArgument,
    output_dir: str | os.PathLike[str],
    *,
    to: str,
    quantization: str | None = None,
    overwrite_output_dir: bool = False,
    tokenizer: TokenizerArgument = None,
) -> Path:
    """Convert a model and its tokenizer for another runtime, or import a model into tercet.

    The result is compared with the model on a sample. Nothing reaches `output_dir` unless the outputs agree.

    Args:
        model: A folder, a Hub name or a loaded model. A loaded model is not changed.
        output_dir: The folder to write.
        to: The target: `tercet`, `transformers`, `ctranslate2` or `onnx`.
        quantization: `int8`, for `ctranslate2`. Default: the weights are stored in fp32.
        overwrite_output_dir: Whether to write into a folder that is not empty.
        tokenizer: A folder, a Hub name or a tokenizer. Default: the tokenizer where the model was loaded from.

    Returns:
        The path of `output_dir`.

    Example:
        >>> tercet.convert("en-zh", "en-zh-ct2", to="ctranslate2", quantization="int8")
        PosixPath('en-zh-ct2')
    """
    exporter = _make_exporter(to, quantization)
    output_dir = os.fspath(output_dir)
    origin = origin_of(model)
    if origin and Path(output_dir).resolve() == Path(origin).resolve():
        raise TercetError(f"Converting into {output_dir} would replace the source. Choose another folder.")
    check_output(output_dir, overwrite_output_dir)

    imported = _import_model(model)
    exporter.check(imported)
    tokenizer = _find_tokenizer(model, tokenizer, exporter.needs_tokenizer)
    _verify_import(model, imported)
    with replacing(output_dir) as folder, without_transformers_bars():
        exporter.write(imported, tokenizer, folder)
    if exporter.writes_card:  # written in place, where an edited card of an earlier model may be
        write_card(output_dir, Path(output_dir).resolve().name, CardInfo(base_model=origin))
    return Path(output_dir)


def _make_exporter(to: str, quantization: str | None) -> Exporter:
    check_choice("target", to, TARGETS)
    if quantization is not None:
        check_choice("quantization", quantization, QUANTIZATIONS)
        if quantization not in TARGETS[to].quantizations:
            raise TercetError(f"--quantization needs --to {' or '.join(targets_with(quantization))}.")
    module, _, class_name = TARGETS[to].exporter.partition(".")
    return getattr(import_module(f".{module}", __package__), class_name)(quantization)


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


def _find_tokenizer(model: ModelArgument, given: TokenizerArgument, required: bool) -> PreTrainedTokenizerBase | None:
    origin = origin_of(model)
    if given is not None or required or (origin and has_tokenizer(origin)):
        return resolve_tokenizer(model, given)
    logger.warning(f"{origin or 'The model'} has no tokenizer, so the result has none.")
    return None


@torch.no_grad()
def _verify_import(model: ModelArgument, imported: PreTrainedModel) -> None:
    """Check that the imported model gives the outputs of the model that the user named."""
    with quiet_loading():  # transformers would list the heads that the file holds and the class lacks
        original = _copy_in_fp32(model) if isinstance(model, PreTrainedModel) else _load_stock(os.fspath(model))
    if original is None:
        return
    batch = sample_batch(imported)
    found = imported(**batch)
    for key, value in original(**batch).items():
        if isinstance(value, Tensor):
            # A masked model whose file also holds the next-sentence head is imported with both heads.
            # Its `logits` then have another name, and are the first output.
            check_same("tercet", found.get(key, found[0]), value, batch["attention_mask"])


def _load_stock(name: str) -> PreTrainedModel | None:
    """Load a model with transformers' own class. Returns None for tercet's models, whose weights keep their names."""
    settings = read_json_file(name, "config.json") or {}
    if settings["model_type"] in OUR_CONFIGS:
        return None
    class_name = (settings.get("architectures") or ["AutoModel"])[0]
    stock_class = getattr(transformers, class_name, transformers.AutoModel)
    return stock_class.from_pretrained(name, dtype=torch.float32, weights_only=True, trust_remote_code=False)


def _copy_in_fp32(model: PreTrainedModel) -> PreTrainedModel:
    """Return a copy of a loaded model in fp32, on the CPU and in evaluation mode."""
    if model.dtype == torch.float32:
        return copy.deepcopy(model).cpu().eval()
    # A cast would keep the rounding of computed tables, such as sinusoids. Loading computes the tables again.
    config = copy.deepcopy(model.config)
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    return type(model).from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
