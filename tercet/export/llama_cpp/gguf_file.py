"""Writes and reads a GGUF file, through llama.cpp's own `gguf` library."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import gguf
import torch
from torch import Tensor

from ...errors import TercetError
from .architectures import Metadata

_FILE_TYPES = {"f16": gguf.LlamaFileType.MOSTLY_F16, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
_Q8_0_BLOCK = 32  # this many numbers of a row share one scale


def write_gguf(path: Path, metadata: Metadata, tensors: Mapping[str, Tensor], number_format: str) -> None:
    """Write the file, with its matrices rounded to `number_format`: `f16` or `q8_0`."""
    with closing(gguf.GGUFWriter(path, metadata["general.architecture"])) as writer:
        writer.add_file_type(_FILE_TYPES[number_format])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for key, value in metadata.items():
            if key != "general.architecture":
                value_type = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
                writer.add_key_value(key, value, value_type)
        arrays = []
        for name, tensor in tensors.items():
            tensor_type = _tensor_type(name, tensor, number_format)
            if tensor_type != gguf.GGMLQuantizationType.F32 and not tensor.half().isfinite().all():
                raise TercetError(f"The weight {name} holds values that do not fit into 16 bits.")
            array = gguf.quantize(tensor.contiguous().numpy(), tensor_type)
            writer.add_tensor_info(name, array.shape, array.dtype, array.nbytes, tensor_type)
            arrays.append(array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    with path.open("ab") as file:  # the library would write through numpy, whose error does not say that a disk is full
        writer.write_padding(file, file.tell())
        for array in arrays:
            file.write(array.data)
            writer.write_padding(file, array.nbytes)


def _tensor_type(name: str, tensor: Tensor, number_format: str) -> gguf.GGMLQuantizationType:
    if tensor.ndim == 1 or name == "position_embd.weight":
        return gguf.GGMLQuantizationType.F32
    if number_format == "q8_0" and tensor.shape[1] % _Q8_0_BLOCK == 0:
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType.F16


class GgufFile(Mapping[str, Tensor]):
    """Holds a file's `metadata`, and gives each of its tensors in fp32 when that tensor is asked for."""

    def __init__(self, path: Path) -> None:
        reader = gguf.GGUFReader(path)
        self.metadata: Metadata = {key: field.contents() for key, field in reader.fields.items()}
        self._tensors = {tensor.name: tensor for tensor in reader.tensors}

    def __getitem__(self, name: str) -> Tensor:
        stored = self._tensors[name]
        return torch.tensor(gguf.dequantize(stored.data, stored.tensor_type))

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
