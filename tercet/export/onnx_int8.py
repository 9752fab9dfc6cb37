"""Rounds the weights of an ONNX graph to int8, in the first way that leaves the predictions near the model's.

What counts as a prediction depends on the model's head: a vector, a value, or the probabilities of labels or tokens.
"""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration import heads
from ..tokenization.boundaries import has_han
from ..tokenization.templates import AS_TEXT
from ..utils.logging import logger, progress_bar
from .checks import BUILT_IN_TEXTS, MAX_MOVEMENT, Movement, sample_batch, total_variation, with_inputs
from .onnx_smoothing import Channels, measure_channels, smooth_products

Outputs = Iterable[tuple[list[Tensor], list[Tensor]]]  # the fp32 and the int8 outputs for each text

_BLOCK = 32  # this many weights, or activations, share one scale
_MEASURED_TEXTS = 64  # of the sample, on which the sizes of the activations are measured
_MIN_DISTANCE = 0.02  # between the vectors of two texts. An untrained model gives nearly equal vectors.
_PREDICTIONS = {heads.MASKED_LM: "tokens", heads.PRETRAINING: "tokens", heads.QUESTION_ANSWERING: "starts and ends"}


def quantize_graph(
    path: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, texts: Sequence[str] | None
) -> None:
    """Replace the fp32 graph of `model` at `path` by an int8 graph, if the two nearly agree on `texts`."""
    sample, inputs = _sample_inputs(model, tokenizer, texts)
    with TemporaryDirectory(dir=path.parent) as folder:
        int8_path = Path(folder, path.name)

        def rounded_by(write: Callable[[Any, Path], None]) -> Movement:
            graph = onnx.load(path)
            del graph.graph.value_info[:]  # the quantizer transposes some weights, so their recorded shapes go wrong
            with _quiet_quantizer():
                write(graph, int8_path)
            del graph  # frees a copy of the weights
            fp32, int8 = open_graph(path), open_graph(int8_path)
            batches = progress_bar(inputs, desc="Comparing", terminal_only=True)
            movement = movement_of(model, ((_first_row(fp32(batch)), _first_row(int8(batch))) for batch in batches))
            return replace(movement, details=f"on {sample}, {movement.details}")

        channels = measure_channels(path, inputs[:: 1 + len(inputs) // _MEASURED_TEXTS], open_graph)
        movement = rounded_by(partial(_write_by_channel, channels))
        if not movement.is_small:
            logger.info(f"The usual int8 moves a prediction by {movement.mean:.1%}. Rounding in small blocks instead.")
            movement = rounded_by(_write_in_blocks)
        movement.accept_or_refuse("int8")
        path.with_name(f"{path.name}.data").unlink(missing_ok=True)  # the fp32 weights, if they had a file of their own
        int8_path.replace(path)


def _write_by_channel(channels: Channels, graph: Any, path: Path) -> None:
    """Give each column of weights a scale. When the graph runs, all activations of a layer share one scale."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    smooth_products(graph.graph, channels)
    _round_embeddings(graph.graph)
    # Signed weights are a little faster, but overflow on a CPU without VNNI unless they give up a bit.
    quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True, weight_type=QuantType.QUInt8)


def _write_in_blocks(graph: Any, path: Path) -> None:
    """Give each block of weights and of activations a scale, so that a few huge values cannot erase the others."""
    from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

    settings = DefaultWeightOnlyQuantConfig(block_size=_BLOCK, is_symmetric=True, accuracy_level=4, bits=8)
    quantizer = MatMulNBitsQuantizer(graph, bits=8, algo_config=settings)
    quantizer.process()
    _round_embeddings(quantizer.model.model.graph)
    quantizer.model.save_model_to_file(str(path))


def _round_embeddings(graph: Any) -> None:
    """Store each table of embeddings in int8, with a scale for each row. Only the rows that are read are restored."""
    for stored in list(graph.initializer):
        if ".ngrams." in (name := stored.name):  # its rows are mostly too short to repay a scale each
            continue
        users = [node for node in graph.node if name in node.input]
        is_table = [(node.op_type, node.input[0]) for node in users] == [("Gather", name)] and _axis(users[0]) == 0
        if not is_table or stored.data_type != TensorProto.FLOAT or len(stored.dims) != 2:
            continue
        table = numpy_helper.to_array(stored)
        scales = abs(table).max(axis=1, keepdims=True).clip(min=1e-12) / 127
        stored.CopyFrom(numpy_helper.from_array((table / scales).round().astype("int8"), name))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
        (gather,) = users
        rows, gather.output[0] = gather.output[0], f"{name}.int8"
        restoring = (
            helper.make_node("Gather", [f"{name}.scales", gather.input[1]], [f"{name}.row_scales"]),
            helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.float", f"{name}.row_scales"], [rows]),
        )
        for place, node in enumerate(restoring, list(graph.node).index(gather) + 1):
            graph.node.insert(place, node)


def _axis(node: Any) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)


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
        rows = len(BUILT_IN_TEXTS)
        batch = sample_batch(model, rows + 1)  # the last row is padded, and is left out
        inputs = [{name: values[row, None] for name, values in batch.items()} for row in range(rows)]
        return f"{rows} rows of random tokens", inputs
    tokenizer = copy.deepcopy(tokenizer)  # a tokenizer remembers its truncation, and would be saved with it
    length = model.config.input_length
    options = {"truncation": True, "max_length": length, "return_attention_mask": True, "return_tensors": "pt"}
    sides = [[text] for text in texts or BUILT_IN_TEXTS]
    if heads.head_of(type(model)) is heads.QUESTION_ANSWERING:
        sides = [["发生了什么？" if has_han(text) else "What happened?", text] for (text,) in sides]
    inputs = [dict(tokenizer(*row, **options, **AS_TEXT)) for row in sides]
    if texts is None:
        return f"{len(inputs)} built-in English and Chinese sentences (convert takes yours as --sample_file)", inputs
    return f"your {len(inputs):,} texts, each up to {length} tokens", inputs


def open_graph(path: Path) -> Callable[[dict[str, Tensor]], list[Tensor]]:
    """Return a function that runs the graph on a batch, and gives its outputs."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [node.name for node in session.get_inputs()]

    def run(batch: dict[str, Tensor]) -> list[Tensor]:
        feed = {name: values.numpy() for name, values in with_inputs(batch, names).items()}
        return list(map(torch.from_numpy, session.run(None, feed)))

    return run


def _first_row(outputs: list[Tensor]) -> list[Tensor]:
    return [output[0] for output in outputs]


def movement_of(model: PreTrainedModel, outputs: Outputs) -> Movement:
    head = heads.head_of(type(model))
    problem = heads.problem_type_of(model.config) if head is heads.SEQUENCE_CLASSIFICATION else None
    if head is heads.BASE:
        return _of_vectors(outputs)
    if problem == heads.REGRESSION:
        return _of_values(outputs, model.classifier.weight.detach())
    return _of_probabilities(outputs, head, problem == heads.MULTI_LABEL)


def _of_vectors(outputs: Outputs) -> Movement:
    """Measure the cosine distance before and after rounding, as a share of the distance between two texts."""
    means = [(torch.atleast_2d(old[0]).mean(0), torch.atleast_2d(new[0]).mean(0)) for old, new in outputs]
    before, after = (F.normalize(torch.stack(side).double()) for side in zip(*means, strict=True))
    cosines = (before * after).sum(-1)
    texts = len(before)
    between_texts = float(1 - before.mean(0).square().sum()) * texts / (texts - 1) if texts > 1 else 1  # over all pairs
    details = f"the lowest cosine between a text's two mean vectors is {cosines.min():.4f}"
    return Movement.of((1 - cosines) / max(between_texts, _MIN_DISTANCE), MAX_MOVEMENT, details)


def _of_values(outputs: Outputs, head_weights: Tensor) -> Movement:
    """Measure a value's change as a share of the root mean square of the values."""
    before, after = (torch.stack(side) for side in zip(*((old[0], new[0]) for old, new in outputs), strict=True))
    changes = (before - after).abs()
    sizes = before.square().mean(0).sqrt()
    # A sample's values can all be near 0. The length of the head's weights says how large they could be.
    sizes = sizes.maximum(head_weights.norm(dim=-1).clamp(1e-6, 0.5))
    details = f"the largest change in a predicted value is {changes.max():.3g}"
    return Movement.of((changes / sizes).amax(-1), MAX_MOVEMENT, details)


def _of_probabilities(outputs: Outputs, head: heads.Head, is_multi_label: bool) -> Movement:
    def probabilities(logits: list[Tensor]) -> Tensor:
        if is_multi_label:  # each label is a choice between no and yes
            return torch.stack([1 - logits[0].sigmoid(), logits[0].sigmoid()], dim=-1)
        return torch.atleast_2d(torch.stack(logits) if head is heads.QUESTION_ANSWERING else logits[0]).softmax(-1)

    choices, moved = [], []
    largest = 0.0
    for old, new in outputs:
        before, after = probabilities(old), probabilities(new)
        choices.append(torch.stack([before.argmax(-1), after.argmax(-1)]))
        variations = total_variation(before, after)
        moved.append(variations.amax(0, keepdim=True) if is_multi_label else variations)
        largest = max(largest, float((before - after).abs().max()))
    old_choices, new_choices = torch.cat(choices, dim=1)
    changes = torch.cat(moved)
    if head is heads.TOKEN_CLASSIFICATION:  # the many tokens outside the entities would hide the loss of all entities
        usual = old_choices.mode().values
        changes = changes[(old_choices != usual) | (new_choices != usual)]
    same = int((old_choices == new_choices).sum())
    details = (
        f"{same:,} of {len(old_choices):,} predicted {_PREDICTIONS.get(head, 'labels')} are the same "
        f"({same / len(old_choices):.1%}), and the largest change in a probability is {largest:.3f}"
    )
    return Movement.of(changes, MAX_MOVEMENT, details)
