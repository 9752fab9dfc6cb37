"""Lists the targets of `convert`. This module imports no library, so that `tercet convert --help` answers at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """Describes one choice of `--to`."""

    exporter: str  # as "module.Class" in this package
    summary: str  # for the help
    quantizations: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # the extra that has the target's name installs these


TARGETS = {
    "tercet": Target("to_tercet.TercetExporter", "tercet's own classes"),
    "transformers": Target("to_transformers.TransformersExporter", "a class of transformers, with no added code"),
    "ctranslate2": Target(
        "to_ctranslate2.CTranslate2Exporter", "fast decoding of a seq2seq model or a GPT", ("int8",), ("ctranslate2",)
    ),
    "onnx": Target("to_onnx.OnnxExporter", "an ONNX graph of a BERT", ("int8",), ("onnx", "onnxscript", "onnxruntime")),
    "gguf": Target("to_gguf.GgufExporter", "a file with a GPT, for llama.cpp and Ollama", ("q8_0",), ("gguf",)),
}
QUANTIZATIONS = sorted({quantization for target in TARGETS.values() for quantization in target.quantizations})


def targets_with(quantization: str) -> list[str]:
    """Return the names of the targets that support `quantization`."""
    return [name for name, target in TARGETS.items() if quantization in target.quantizations]
