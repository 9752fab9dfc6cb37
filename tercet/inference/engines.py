"""Checks --engine, and opens a model for `predict`, `embed` or `search` in the library that it names."""

from pkgutil import resolve_name
from typing import Any, Literal

from ..errors import TercetError, check_choice, require_extra
from ..tasks.prediction import Engine

EngineName = Literal["torch", "onnxruntime"]

TO_PREDICT = f"{__package__}.torch_loading:load_to_predict"
TO_EMBED = f"{__package__}.torch_loading:load_to_embed"


def check_engine(name: str, quantization: str | None, faster: str) -> None:
    """Refuse an engine other than torch and the command's `faster` one. Only that one quantizes."""
    check_choice("--engine", name, ("torch", faster))
    check_choice("--quantization", quantization or "int8", ("int8",))
    if quantization and name != faster:
        raise TercetError(f"--quantization needs --engine {faster}.")


def open_engine(name: str, quantization: str | None, loader: str, model: Any, tokenizer: Any) -> Engine:
    """`loader` names the function that loads the model in torch. A model that is converted already does without it."""
    check_engine(name, quantization, "onnxruntime")

    def load() -> Any:
        return resolve_name(loader)(model, tokenizer)

    if name == "torch":
        return load()
    require_extra("onnx", "onnxruntime")
    from .onnx_engine import OnnxEngine, files_key

    key = files_key(model) if tokenizer is None else None
    return OnnxEngine(load, key and (key, loader), quantization)
