"""Rounds the weights of an ONNX graph to int8, in the first way that leaves the predictions near the model's."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration import heads
from ..tokenization.as_text import AS_TEXT
from ..tokenization.boundaries import has_han
from ..utils.logging import logger, progress_bar
from .onnx_movement import movement_of
from .rounding import Movement, accept_or_refuse
from .verify import SAMPLE_SENTENCES, sample_batch

Graph = Callable[[dict[str, Tensor]], list[Tensor]]

_BLOCK = 32  # this many weights, or activations, share one scale


def quantize_graph(
    path: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, texts: Sequence[str] | None
) -> None:
    """Replace the fp32 graph of `model` at `path` by an int8 graph, if the two nearly agree on `texts`."""
    sample, inputs = _sample_inputs(model, tokenizer, texts)
    with TemporaryDirectory(dir=path.parent) as folder:
        int8_path = Path(folder, path.name)

        def rounded_by(write: Callable[[Any, Path], None]) -> Movement:
            with _quiet_quantizer():
                write(_load_graph(path), int8_path)
            fp32, int8 = _open_graph(path), _open_graph(int8_path)
            batches = progress_bar(inputs, desc="Comparing", terminal_only=True)
            movement = movement_of(model, ((fp32(batch), int8(batch)) for batch in batches))
            return replace(movement, details=f"on {sample}, {movement.details}")

        movement = rounded_by(_write_by_channel)
        if not movement.is_small:
            logger.info(f"The usual int8 moves a prediction by {movement.mean:.1%}. Rounding in small blocks instead.")
            movement = rounded_by(_write_in_blocks)
        accept_or_refuse(movement, "int8")
        path.with_name(f"{path.name}.data").unlink(missing_ok=True)  # holds the weights of a graph of over 2 GB
        int8_path.replace(path)


def _load_graph(path: Path) -> Any:
    import onnx

    graph = onnx.load(path)
    del graph.graph.value_info[:]  # the quantizer transposes some weights, and would trip over their recorded shapes
    return graph


def _write_by_channel(graph: Any, path: Path) -> None:
    """Give each column of weights a scale. When the graph runs, all activations of a layer share one scale."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(graph, path, per_channel=True, reduce_range=True)  # 8 bits can overflow without VNNI


def _write_in_blocks(graph: Any, path: Path) -> None:
    """Give each block of weights and of activations a scale, so that a few huge values cannot erase the others."""
    from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

    settings = DefaultWeightOnlyQuantConfig(block_size=_BLOCK, is_symmetric=True, accuracy_level=4, bits=8)
    quantizer = MatMulNBitsQuantizer(graph, bits=8, algo_config=settings)
    quantizer.process()
    _round_embeddings(quantizer.model.model.graph)
    quantizer.model.save_model_to_file(str(path))


def _round_embeddings(graph: Any) -> None:
    """Store each table of embeddings in int8, with a scale for each row. The runtime restores it when it loads."""
    from onnx import TensorProto, helper, numpy_helper

    tables = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    for stored in list(graph.initializer):
        if (name := stored.name) not in tables or stored.data_type != TensorProto.FLOAT or len(stored.dims) != 2:
            continue
        table = numpy_helper.to_array(stored)
        scales = abs(table).max(axis=1, keepdims=True).clip(min=1e-12) / 127
        stored.CopyFrom(numpy_helper.from_array((table / scales).round().astype("int8"), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT))
        graph.node.insert(1, helper.make_node("Mul", [f"{name}.float", f"{name}.scales"], [name]))


@contextmanager
def _quiet_quantizer() -> Iterator[None]:
    """Keep the quantizer from setting up the program's logging, which it does if the root logger has no handler."""
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


def _sample_inputs(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, texts: Sequence[str] | None
) -> tuple[str, list[dict[str, Tensor]]]:
    """Return a description of the sample, and its inputs. Each is a batch of one row, so that none has padding."""
    if tokenizer is None:
        rows = len(SAMPLE_SENTENCES)
        batch = sample_batch(model, rows + 1)  # the last row is padded, and is left out
        inputs = [{name: values[row, None] for name, values in batch.items()} for row in range(rows)]
        return f"{rows} rows of random tokens", inputs
    tokenizer = copy.deepcopy(tokenizer)  # a tokenizer remembers its truncation, and would be saved with it
    length = model.config.input_length
    options = {"truncation": True, "max_length": length, "return_attention_mask": True, "return_tensors": "pt"}
    has_questions = heads.head_of(type(model)) is heads.QUESTION_ANSWERING
    sides = [(_question_about(text), text) if has_questions else (text,) for text in texts or SAMPLE_SENTENCES]
    inputs = [dict(tokenizer(*row, **options, **AS_TEXT)) for row in sides]
    if texts is None:
        return f"{len(inputs)} built-in English and Chinese sentences (for your own, pass --sample_file)", inputs
    return f"your {len(inputs):,} texts, each up to {length} tokens", inputs


def _question_about(text: str) -> str:
    return "发生了什么？" if has_han(text) else "What happened?"


def _open_graph(path: Path) -> Graph:
    """Return a function that runs the graph on a batch of one row, and gives each output for that row."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(batch: dict[str, Tensor]) -> list[Tensor]:
        feed = {node.name: batch[node.name].numpy() for node in session.get_inputs()}
        return [torch.from_numpy(output[0]) for output in session.run(None, feed)]

    return run
