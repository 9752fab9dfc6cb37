"""Compiles the C++ kernels for this processor, keeps them in the cache, and calls them."""

import ctypes
import functools
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import TercetError
from ..storage.cache import cached_entry
from ..utils.logging import logger

_SOURCES = Path(__file__).with_name("cpp")
_FLAGS = (
    "-std=c++17",
    "-O2",
    "-funroll-loops",
    "-march=native",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fopenmp",
    "-fPIC",
)
DTYPES = (torch.float32, torch.bfloat16)  # that the kernels read and write


class Rows(ctypes.Structure):
    """Describes a tensor to the kernels. It holds no reference, so the tensor must outlive the call."""

    _fields_ = [("data", ctypes.c_void_p), ("stride", ctypes.c_int64), ("is_bf16", ctypes.c_int64)]


class Dropout(ctypes.Structure):
    _fields_ = [("probability", ctypes.c_double), ("seed", ctypes.c_uint64)]

    @classmethod
    def draw(cls, probability: float) -> "Dropout":
        """Take the mask's seed from torch's generator, so that resuming and recomputing repeat the mask."""
        return cls(probability, int(torch.randint(2**62, ())) if probability else 0)


def rows_of(tensor: Tensor | None) -> Rows:
    """Describe a tensor whose rows are contiguous and evenly spaced. A single row serves for every row."""
    if tensor is None:
        return Rows()
    has_rows = tensor.ndim > 1 and tensor.numel() > tensor.shape[-1]
    stride = (tensor.shape[-1] if tensor.is_contiguous() else tensor.stride(0)) if has_rows else 0
    return Rows(tensor.data_ptr(), stride, tensor.dtype == torch.bfloat16)


def call(name: str, *arguments: Any) -> None:
    """Call a kernel. A tensor or None is passed as `Rows`, an integer as `Index`, and a float as `double`."""
    getattr(load_library(), name)(*map(_to_c, arguments))


def _to_c(value: Any) -> Any:
    if isinstance(value, int):
        return ctypes.c_int64(value)
    if isinstance(value, float):
        return ctypes.c_double(value)
    return value if isinstance(value, ctypes.Structure) else rows_of(value)


@functools.cache
def load_library() -> ctypes.CDLL | None:
    """Return the compiled kernels, or None if this machine cannot build them. Training then uses torch's."""
    if sys.platform != "linux":  # elsewhere, a second OpenMP library beside torch's can end the process
        return None
    compiler = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS]

    def build(folder: Path) -> None:
        command = [*compiler, "-shared", str(_SOURCES / "kernels.cpp"), "-o", str(folder / "kernels.so")]
        subprocess.run(command, check=True, capture_output=True)

    try:
        # The predefined macros name the compiler and the processor's instructions. Machines may share a cache.
        target = subprocess.run([*compiler, "-dM", "-E", "-x", "c++", "-"], input=b"", check=True, capture_output=True)
        key = compiler, sorted(target.stdout.splitlines()), [path.read_bytes() for path in sorted(_SOURCES.iterdir())]
        return ctypes.CDLL(str(cached_entry("kernels", key, "compiled kernels", build) / "kernels.so"))
    except (FileNotFoundError, subprocess.CalledProcessError):
        cause = "They need a C++ compiler with OpenMP, such as g++."
    except (OSError, TercetError) as error:
        cause = str(error)
    logger.info(f"Training runs without the fused kernels, and so more slowly. {cause}")
    return None
