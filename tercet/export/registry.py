"""The targets of `convert`. This module imports no library, so that `tercet convert --help` answers at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """One choice of `--to`."""

    exporter: str  # as "module.Class" in this package
    summary: str  # for the help
    quantizations: tuple[str, ...] = ()


TARGETS = {
    "tercet": Target("to_tercet.TercetExporter", "tercet's own classes"),
    "transformers": Target("to_transformers.TransformersExporter", "a class of transformers, with no added code"),
    "ctranslate2": Target("to_ctranslate2.CTranslate2Exporter", "fast decoding of a seq2seq model or a GPT", ("int8",)),
    "onnx": Target("to_onnx.OnnxExporter", "an ONNX graph of a BERT", ("int8",)),
    "gguf": Target("to_gguf.GgufExporter", "a file with a GPT, for llama.cpp and Ollama", ("q8_0",)),
}
QUANTIZATIONS = sorted({quantization for target in TARGETS.values() for quantization in target.quantizations})


def targets_with(quantization: str) -> list[str]:
    """Return the names of the targets that support `quantization`."""
    return [name for name, target in TARGETS.items() if quantization in target.quantizations]
