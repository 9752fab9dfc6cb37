"""Writes a BERT, with its head, as an ONNX graph for any batch size and length."""

import logging
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import MULTIPLE_CHOICE, head_of
from ..errors import TercetError
from .checks import check_same, sample_batch, with_inputs
from .exporter import Exporter, save_stock_tokenizer
from .onnx_readme import write_readme

Readout = Callable[..., tuple[Tensor, ...]]  # takes the model, and a batch as keywords


class OnnxExporter(Exporter):
    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        check_traceable(model)

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        from .onnx_int8 import open_graph, quantize_graph  # `check` answers without the libraries of ONNX

        path = folder / "model.onnx"
        batch = sample_batch(model, rows=3, length=7)  # for the check; its shape differs from the traced shape
        if tokenizer is not None and "token_type_ids" not in tokenizer.model_input_names:
            batch.pop("token_type_ids", None)
        expected = model(**batch)
        write_graph(model, _all_outputs, batch, path, list(expected))
        for found, value in zip(open_graph(path)(batch), expected.values(), strict=True):
            check_same("ONNX", found, value, batch["attention_mask"])
        if self.quantization is not None:
            quantize_graph(path, model, tokenizer, self.sample_texts)
        save_stock_tokenizer(tokenizer, folder, segments="token_type_ids" in batch)
        model.config.auto_map = {}  # the folder holds no code
        model.config.custom_pipelines = {}
        model.config.to_json_file(folder / "config.json", use_diff=False)  # the README's snippet reads it
        write_readme(folder, self.destination.resolve().name, model, list(batch), list(expected), tokenizer is not None)


def check_traceable(model: PreTrainedModel) -> None:
    config = model.config
    if config.family != "bert":
        raise TercetError(f"ONNX takes the BERT family, not a {config.family} model.")
    if head_of(type(model)) is MULTIPLE_CHOICE:
        raise TercetError("ONNX takes rows of tokens, not the choices of a multiple-choice model.")
    if config.attention_pattern == "lsh" or config.global_tokens:
        raise TercetError("ONNX takes neither attention_pattern 'lsh' nor global_tokens.")


def _all_outputs(model: PreTrainedModel, **batch: Tensor) -> tuple[Tensor, ...]:
    return model(**batch, return_dict=True).to_tuple()


class _TupleModel(nn.Module):
    """Wraps a model so that its inputs and outputs are tensors in a fixed order, as a graph needs."""

    def __init__(self, model: PreTrainedModel, readout: Readout, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.readout = readout
        self.input_names = input_names

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return self.readout(self.model, **dict(zip(self.input_names, inputs, strict=True)))


def write_graph(
    model: PreTrainedModel,
    readout: Readout,
    inputs: Collection[str],
    path: Path,
    outputs: list[str] | None = None,
    external_data: bool = False,
) -> None:
    """Trace `readout(model, **batch)`, for batches that have these `inputs`.

    `external_data` puts the weights into a second file, which onnxruntime maps into memory instead of copying it.
    """
    batch = with_inputs(sample_batch(model), inputs)
    max_length = None if model.base_model.embed_positions is None else model.config.max_position_embeddings
    sizes = torch.export.Dim("batch"), torch.export.Dim("length", max=max_length)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # torch would list the optional libraries that it misses
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _TupleModel(model, readout, list(batch)).eval(),
            (tuple(batch.values()),),
            input_names=list(batch),
            output_names=outputs,
            dynamic_shapes=(tuple(dict(enumerate(sizes[: values.ndim])) for values in batch.values()),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # the metadata holds the local paths of the traced code
    program.save(path, external_data=external_data)
