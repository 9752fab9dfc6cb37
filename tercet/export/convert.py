"""Converts a model, with its tokenizer, into a folder for tercet or for another runtime."""

from pathlib import Path

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel

from ..architectures.stored_model import StoredModel
from ..errors import TercetError
from ..hub.download import has_tokenizer, load_tokenizer, quiet_loading, read_json_file
from ..hub.model_card import CardInfo, write_card
from ..utils.files import replacing
from ..utils.logging import logger
from .to_ctranslate2 import write_ctranslate2
from .to_onnx import write_onnx
from .to_transformers import as_stock, stock_tokenizer
from .verify import check_same, sample_batch


def convert(name: str, destination: str, to: str, quantization: str | None = None) -> str:
    """Nothing reaches `destination` before it has been checked against the source. Returns what was written."""
    if Path(destination).resolve() == Path(name).resolve():
        raise TercetError(f"Converting into {destination} would replace the source. Choose another folder.")
    source = StoredModel.open(name)
    if source.config.family == "forecast":
        raise TercetError(f"{name} is a forecast model, which no other runtime takes.")
    model = source.build(source.model_class())
    kept = {weight.removeprefix("model.") for weight in model.state_dict()}
    if unused := sorted(weight for weight in source.weights if weight.removeprefix("model.") not in kept):
        logger.info(f"Left out, since a {type(model).__name__} does not use them: {', '.join(unused)}.")
    tokenizer = load_tokenizer(name) if has_tokenizer(name) or to == "ctranslate2" else None
    if tokenizer is None:
        logger.info(f"{name} has no tokenizer.")
    _check_import(name, model)

    if to == "transformers":
        model = as_stock(model)
    with replacing(destination) as folder:
        if tokenizer is not None:
            (tokenizer if to == "tercet" else stock_tokenizer(tokenizer, model.config)).save_pretrained(folder)
        if to == "ctranslate2":
            write_ctranslate2(model, tokenizer, folder, quantization)
        elif to == "onnx":
            write_onnx(model, folder)
            model.config.auto_map = model.config.custom_pipelines = {}
            model.config.save_pretrained(folder)  # for the names of the labels
        else:
            model.save_pretrained(folder)
    if to == "tercet":
        write_card(destination, Path(destination).resolve().name, CardInfo(base_model=name))
    return type(model).__name__


@torch.no_grad()
def _check_import(name: str, model: PreTrainedModel) -> None:
    """Against the stock class of a stock source. Ours need no check, since their weights keep their names."""
    settings = read_json_file(name, "config.json") or {}
    if settings["model_type"] == model.config.model_type:
        return
    kind = getattr(transformers, (settings.get("architectures") or ["AutoModel"])[0], transformers.AutoModel)
    with quiet_loading():  # it would list the heads that the file holds and the class lacks
        stock = kind.from_pretrained(name, dtype=torch.float32, weights_only=True, trust_remote_code=False)
    batch = sample_batch(model)
    found = model(**batch)
    for key, value in stock(**batch).items():
        if isinstance(value, Tensor):  # a masked model that holds the next-sentence head too is imported with both
            check_same("tercet", found.get(key, found[0]), value, batch["attention_mask"])
