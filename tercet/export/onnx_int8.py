"""Rounds the weights of an ONNX graph to int8, and reports how far the predictions moved."""

import copy
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration import heads
from ..tokenization.as_text import AS_TEXT
from ..utils.logging import logger, progress_bar
from .verify import SAMPLE_SENTENCES, sample_batch

Graph = Callable[[dict[str, Tensor]], list[Tensor]]

_PREDICTIONS = {heads.MASKED_LM: "tokens", heads.PRETRAINING: "tokens", heads.QUESTION_ANSWERING: "starts and ends"}


def quantize_graph(
    path: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, texts: Sequence[str] | None
) -> None:
    """Replace the fp32 graph of `model` at `path` by an int8 graph, and log how the two differ on `texts`."""
    with TemporaryDirectory(dir=path.parent) as folder:
        int8_path = Path(folder, path.name)
        _write_int8(path, int8_path)
        logger.info(_compare(path, int8_path, model, tokenizer, texts))
        path.with_name(f"{path.name}.data").unlink(missing_ok=True)  # holds the weights of a graph of over 2 GB
        int8_path.replace(path)


def _compare(
    path: Path,
    int8_path: Path,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase | None,
    texts: Sequence[str] | None,
) -> str:
    """Run both graphs on the sample, and return a sentence on how they differ."""
    sample, inputs = _sample_inputs(model, tokenizer, texts)
    fp32 = _open_graph(path)
    int8 = _open_graph(int8_path)
    outputs = ((fp32(batch), int8(batch)) for batch in progress_bar(inputs, desc="Comparing", terminal_only=True))
    return f"int8 against fp32, on {sample}: {_describe_change(model, outputs)}."


def _write_int8(path: Path, int8_path: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    graph = onnx.load(path)
    del graph.graph.value_info[:]  # the quantizer transposes some weights, and would trip over their recorded shapes
    # The quantizer logs through the root logger. Without a handler there, Python would set up the program's logging.
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        quantize_dynamic(graph, int8_path, per_channel=True, reduce_range=True)  # 8 bits can overflow without VNNI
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
    inputs = [dict(tokenizer(text, **options, **AS_TEXT)) for text in texts or SAMPLE_SENTENCES]
    if texts is None:
        return f"{len(inputs)} built-in English and Chinese sentences (for your own, pass --sample_file)", inputs
    return f"your {len(inputs):,} texts, each up to {length} tokens", inputs


def _open_graph(path: Path) -> Graph:
    """Return a function that runs the graph on a batch of one row, and gives each output for that row."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(batch: dict[str, Tensor]) -> list[Tensor]:
        feed = {node.name: batch[node.name].numpy() for node in session.get_inputs()}
        return [torch.from_numpy(output[0]) for output in session.run(None, feed)]

    return run


def _describe_change(model: PreTrainedModel, outputs: Iterable[tuple[list[Tensor], list[Tensor]]]) -> str:
    """Say how far the predictions moved. `outputs` holds the fp32 and the int8 outputs for each text."""
    head = heads.head_of(type(model))
    problem = heads.problem_type_of(model.config) if head is heads.SEQUENCE_CLASSIFICATION else None
    if head is heads.BASE:
        cosine = min(float(torch.cosine_similarity(old[0].mean(0), new[0].mean(0), dim=0)) for old, new in outputs)
        return f"the lowest cosine between a text's two mean vectors is {cosine:.4f}"
    if problem == heads.REGRESSION:
        change = max(float((old[0] - new[0]).abs().max()) for old, new in outputs)
        return f"the largest change in a predicted value is {change:.3g}"

    def probabilities(logits: list[Tensor]) -> Tensor:
        if problem == heads.MULTI_LABEL:  # each label is a choice between no and yes
            return torch.stack([1 - logits[0].sigmoid(), logits[0].sigmoid()], dim=-1)
        return (torch.stack(logits) if head is heads.QUESTION_ANSWERING else logits[0]).softmax(-1)

    agreements: list[bool] = []
    change = 0.0
    for old, new in outputs:
        before = probabilities(old)
        after = probabilities(new)
        agreements += (before.argmax(-1) == after.argmax(-1)).flatten().tolist()
        change = max(change, float((before - after).abs().max()))
    return (
        f"{sum(agreements):,} of {len(agreements):,} predicted {_PREDICTIONS.get(head, 'labels')} are the same "
        f"({sum(agreements) / len(agreements):.1%}), and the largest change in a probability is {change:.3f}"
    )
