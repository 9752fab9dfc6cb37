"""Writes all that `OnnxEngine` needs of a model that is loaded in torch."""

import json
from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name

import torch
from safetensors.numpy import save

from ..configuration.heads import BASE, SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION
from ..errors import TercetError
from ..export.checks import check_same, sample_batch, with_inputs
from ..export.convert import copy_in_fp32, has_own_code
from ..export.onnx_int8 import open_graph, quantize_graph
from ..export.to_onnx import check_traceable, write_graph
from ..tasks.torch_engine import TorchEngine
from ..tokenization.bare_tokenizer import save_if_bare
from ..utils.logging import logger


class Conversion:
    def __init__(self, engine: TorchEngine) -> None:
        self.engine = engine
        try:
            check_traceable(engine.model)
            if engine.head not in (BASE, SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION):
                raise TercetError("onnxruntime runs classifiers, taggers and embedders, and this is none of them.")
            if has_own_code(engine.model):
                raise TercetError("This model has code of your own, and a cached graph would miss an edit to that.")
        except TercetError as error:
            raise TercetError(f"{error} Leave out --engine.") from error

    def write_facts(self, config_path: Path, trust_path: Path) -> None:
        """Write the config with what it computes, the run's measurements, and the tokenizer beside them."""
        engine, config = self.engine, self.engine.config
        fields = config.to_dict() | {name: getattr(config, name) for name in ("family", "input_length", "num_labels")}
        fields |= {"id2label": list(config.id2label.items()), "head": engine.head.suffix}
        config_path.write_text(json.dumps(fields))
        trust_path.write_bytes(save({name: array.copy() for name, array in engine.trust().items()}))
        save_if_bare(engine.tokenizer, config_path.parent, decodes=False)

    @torch.no_grad()
    def write_graph(self, path: Path, readout: str, inputs: Collection[str], quantization: str | None) -> None:
        logger.info(f"Converting the model for onnxruntime, once. It is kept in {path.parents[1]}")
        model, function = copy_in_fp32(self.engine.model), resolve_name(readout)
        write_graph(model, function, inputs, path, external_data=True)
        batch = with_inputs(sample_batch(model, rows=3, length=7), inputs)  # in another shape than the traced one
        for found, expected in zip(open_graph(path)(batch), function(model, **batch), strict=True):
            check_same("onnxruntime", found, expected)
        if quantization:
            quantize_graph(path, model, self.engine.tokenizer, None)
