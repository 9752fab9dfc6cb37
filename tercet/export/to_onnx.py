"""Writes a BERT, with its head, as an ONNX graph for any batch size and length."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import MULTIPLE_CHOICE, head_of
from ..errors import TercetError
from .checks import check_same, sample_batch
from .exporter import Exporter, save_stock_tokenizer
from .onnx_readme import write_readme


class OnnxExporter(Exporter):
    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        config = model.config
        if config.family != "bert":
            raise TercetError(f"ONNX takes the BERT family, not a {config.family} model.")
        if head_of(type(model)) is MULTIPLE_CHOICE:
            raise TercetError("ONNX takes rows of tokens, not the choices of a multiple-choice model.")
        if config.attention_pattern == "lsh" or config.global_tokens:
            raise TercetError("ONNX takes neither attention_pattern 'lsh' nor global_tokens.")

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        from .onnx_int8 import open_graph, quantize_graph  # `check` answers without the libraries of ONNX

        path = folder / "model.onnx"
        batch = sample_batch(model, rows=3, length=7)  # for the check; its shape differs from the traced shape
        if tokenizer is not None and "token_type_ids" not in tokenizer.model_input_names:
            batch.pop("token_type_ids", None)
        expected = model(**batch)
        _write_graph(model, list(batch), list(expected), path)
        for found, value in zip(open_graph(path)(batch), expected.values(), strict=True):
            check_same("ONNX", found, value, batch["attention_mask"])
        if self.quantization is not None:
            quantize_graph(path, model, tokenizer, self.sample_texts)
        save_stock_tokenizer(tokenizer, folder, segments="token_type_ids" in batch)
        model.config.auto_map = {}  # the folder holds no code
        model.config.custom_pipelines = {}
        model.config.to_json_file(folder / "config.json", use_diff=False)  # the README's snippet reads it
        write_readme(folder, self.destination.resolve().name, model, list(batch), list(expected), tokenizer is not None)


class _TupleModel(nn.Module):
    """Wraps a model so that its inputs and outputs are tensors in a fixed order, as a graph needs."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> tuple:
        return self.model(input_ids, attention_mask, token_type_ids, return_dict=True).to_tuple()


def _write_graph(model: PreTrainedModel, input_names: list[str], output_names: list[str], path: Path) -> None:
    batch = {name: values for name, values in sample_batch(model).items() if name in input_names}
    max_length = None if model.base_model.embed_positions is None else model.config.max_position_embeddings
    shape = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=max_length)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # torch would list the optional libraries that it misses
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _TupleModel(model).eval(),
            tuple(batch.values()),
            input_names=list(batch),
            output_names=output_names,
            dynamic_shapes=[shape] * len(batch),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # the metadata holds the local paths of the traced code
    program.save(path)
