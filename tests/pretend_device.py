"""Trains and uses every task on a pretend accelerator: python pretend_device.py FOLDER

Its tensors hold CPU numbers, but refuse to be mixed with CPU tensors, and refuse float64 as MPS does. The meta device
would not serve, since losses and searches read values.
"""

import os
import sys
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
COPIES = (aten.copy_.default, aten._to_copy.default)
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is for CUDA. The random numbers are the CPU's."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def ignore(self, *arguments):
        pass

    manual_seed = manual_seed_all = empty_cache = set_device = ignore


backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend", 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        if numbers.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset(), "dtype": numbers.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, numbers.shape, device=DEVICE, **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})

    def __tensor_flatten__(self):
        return ["numbers"], None

    @staticmethod
    def __tensor_unflatten__(inner, *unused):
        return OnDevice(inner["numbers"])

    def __repr__(self):
        return f"OnDevice({self.numbers})"

    def __format__(self, specification):
        return format(self.numbers, specification)

    def tolist(self):
        return self.numbers.tolist()

    def untyped_storage(self):
        return self.numbers.untyped_storage()

    def data_ptr(self):
        return self.numbers.data_ptr()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        self.numbers = other.numbers


def is_ours(device):
    return device is not None and torch.device(device).type == DEVICE.type


def compute(operation, args, kwargs):
    """Run an operation on the CPU numbers, and put its result where a real device would."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    moves_here = is_ours(kwargs.get("device"))
    if not moves_here and not any(isinstance(tensor, OnDevice) for tensor in tensors):
        return operation(*args, **kwargs)
    indices = args[1] if operation in INDEXING and isinstance(args[0], OnDevice) else ()  # they may be on the CPU
    on_cpu = [
        one for one in tensors if not isinstance(one, OnDevice) and one.dim() and all(one is not i for i in indices)
    ]
    if on_cpu and operation not in COPIES and not moves_here:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.numbers, (args, kwargs))
    result = operation(*plain_args, **plain_kwargs | ({"device": "cpu"} if moves_here else {}))
    if kwargs.get("device") is not None and not moves_here:
        return result
    changes_the_view = torch.Tag.inplace_view in operation.tags
    if operation._schema.is_mutable and isinstance(result, torch.Tensor) and not changes_the_view:
        return kwargs.get("out", args[0])
    result = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operation, args, kwargs, result) if changes_the_view else result


class Factories(TorchDispatchMode):
    """Catches the operations that make a tensor on the device from nothing."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


class PythonValues(TorchFunctionMode):
    """Catches the functions that copy Python's numbers and lists to a device without any operation."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        is_on_device = bool(args) and isinstance(args[0], OnDevice)
        if function is torch.Tensor.new_tensor and is_on_device:
            return torch.tensor(args[1], dtype=args[0].dtype).to(DEVICE)
        if (
            function in (torch.tensor, torch.as_tensor)
            and is_ours(kwargs.get("device"))
            and not torch.is_tensor(args[0])
        ):
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and is_on_device:
            tensor, index, *values = args
            parts = index if isinstance(index, tuple) else (index,)
            index = tuple(torch.tensor(list(part)) if isinstance(part, list | range) else part for part in parts)
            values = [
                one if torch.is_tensor(one) else torch.tensor(one, dtype=tensor.dtype).to(DEVICE) for one in values
            ]
            return function(tensor, index, *values)
        if function is torch.nn.functional.scaled_dot_product_attention and is_on_device:
            return attention(*args, **kwargs)
        return function(*args, **kwargs)


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False):
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill(~attn_mask, -torch.inf)
    return aten._scaled_dot_product_attention_math(query, key, value, attn_mask, dropout_p, is_causal)[0]


class CpuGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return cls.__base__()


def install():
    os.environ |= {"ACCELERATE_TORCH_DEVICE": str(DEVICE), "TERCET_DEVICE": "auto"}
    torch.accelerator.current_accelerator = lambda check_available=False: DEVICE
    torch.accelerator.empty_cache = lambda: None
    torch.inference_mode = torch.no_grad
    torch.Generator = CpuGenerator
    torch.autograd.set_multithreading_enabled(False)
    Factories().__enter__()
    PythonValues().__enter__()


def use_every_task(folder):
    import every_task

    install()
    try:
        torch.ones(2, device=DEVICE) + torch.ones(2)
        sys.exit("The device lets itself be mixed with the CPU, so it would prove nothing.")
    except RuntimeError:
        pass
    every_task.use_every_task(folder, DEVICE.type, precision="fp32")


if __name__ == "__main__":
    os.environ["USE_HUB_KERNELS"] = "0"
    use_every_task(Path(sys.argv[1]))
