"""Writes a BERT, with its head, as an ONNX graph for any batch size and length."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..errors import TercetError, require_extra
from .verify import check_same, sample_batch


class _Tensors(nn.Module):
    """A graph has tensors for its inputs and outputs, in a fixed order."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> tuple:
        return self.model(input_ids, attention_mask, token_type_ids, return_dict=True).to_tuple()


@torch.no_grad()
def write_onnx(model: PreTrainedModel, folder: Path) -> None:
    """It is then run on a batch of another shape than the one that it was traced with."""
    if model.config.family != "bert":
        raise TercetError(f"ONNX takes the BERT family, not a {model.config.family} model. Try --to ctranslate2.")
    if model.config.attention_pattern == "lsh" or model.config.global_tokens:
        raise TercetError("ONNX takes neither attention_pattern 'lsh' nor global_tokens.")
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    import onnxruntime

    path, traced, other = folder / "model.onnx", sample_batch(model), sample_batch(model, rows=3, length=7)
    expected = model(**other)
    longest = None if model.base_model.embed_positions is None else model.config.max_position_embeddings
    shape = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=longest)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the libraries that it does not find
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Tensors(model).eval(),
            tuple(traced.values()),
            input_names=list(traced),
            output_names=list(expected),
            dynamic_shapes=[shape] * len(traced),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():  # each has the local paths of the code that it was traced from
        node.metadata_props.clear()
    program.save(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {name: values.numpy() for name, values in other.items()})
    for found, value in zip(outputs, expected.values(), strict=True):
        check_same("ONNX", torch.from_numpy(found), value, other["attention_mask"])
