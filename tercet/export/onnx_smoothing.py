"""Rewrites the products of an ONNX graph so that their inputs round well to int8. The results stay the same.

All values of an input share one scale when they are rounded, and a few channels of a Transformer are far larger than
the others. So x·W becomes ((x - mean) / s)·(s·W) + mean·W, much as in SmoothQuant (Xiao et al. 2023).
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Channels = dict[str, tuple[np.ndarray, np.ndarray]]  # by the name of a value: the mean and the deviation of each

_STRENGTH = 0.7  # how much of the channels' difference in size moves into the weights
_FLOOR = 0.3  # of the mean deviation. A channel that is quiet in a small sample may not be so in other texts.


def measure_channels(
    path: Path, batches: Sequence[Any], open_graph: Callable[[Path], Callable[[Any], list[Any]]]
) -> Channels:
    """Return the mean and the deviation of each channel, for every value that is multiplied by a matrix of weights."""
    model = onnx.load(path, load_external_data=False)
    names = list(dict.fromkeys(node.input[0] for node in _products(model.graph)))
    if not names:
        return {}
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    probe = path.with_name(f"probe.{path.name}")  # beside the weights, if those have a file of their own
    try:
        onnx.save(model, probe)
        run = open_graph(probe)
    finally:
        probe.unlink(missing_ok=True)
    sums: dict[str, Any] = dict.fromkeys(names, 0.0)  # of the powers 0, 1 and 2
    for batch in batches:
        for name, values in zip(names, run(batch), strict=True):
            rows = values.numpy().reshape(-1, values.shape[-1]).astype(np.float64)
            sums[name] += np.stack([(rows**power).sum(0) for power in range(3)])
    return {
        name: (first / count, np.sqrt(np.maximum(0, second / count - (first / count) ** 2)))
        for name, (count, first, second) in sums.items()
    }


def smooth_products(graph: Any, channels: Channels) -> None:
    """Rewrite the graph in place, by what `measure_channels` has found."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    products = {node.output[0] for node in _products(graph)}
    nodes, smoothed = [], set()

    def constant(name: str, values: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    for node in graph.node:
        if (output := node.output[0]) not in products:
            nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
            continue
        given, weights = node.input[0], numpy_helper.to_array(stored[node.input[1]])
        mean, deviation = channels[given]
        scale = (_FLOOR + deviation / max(1e-12, deviation.mean())) ** _STRENGTH
        if given not in smoothed:  # queries, keys and values share their input
            smoothed.add(given)
            nodes.append(helper.make_node("Sub", [given, constant(f"{given}.mean", mean)], [f"{given}.centred"]))
            factor = constant(f"{given}.factor", 1 / scale)
            nodes.append(helper.make_node("Mul", [f"{given}.centred", factor], [f"{given}.smooth"]))
        scaled = constant(f"{output}.weights", scale[:, None] * weights)
        nodes.append(helper.make_node("MatMul", [f"{given}.smooth", scaled], [f"{output}.centred_product"], node.name))
        shift = constant(f"{output}.shift", mean @ weights)
        nodes.append(helper.make_node("Add", [f"{output}.centred_product", shift], [output]))

    del graph.node[:]
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input}
    for name in stored.keys() - used:
        graph.initializer.remove(stored[name])


def _products(graph: Any) -> list[Any]:
    matrices = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 2}
    return [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in matrices]
