"""Holds what FSDP and pipeline stages share. No process has the whole model, so rank 0 gathers it on disk."""

import copy
import mmap
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..modeling.backbone.weight_init import build_from_weights
from .collectives import local_shard
from .ddp import DataParallel, StrategySettings, Tensors
from .launch import Machine


class SplitModel(DataParallel, ABC):
    splits_model = True

    def __init__(self, model: PreTrainedModel, machine: Machine, settings: StrategySettings) -> None:
        self.build_empty: Any = settings.build_empty or type(model)  # FSDP gives the model a class of its own
        super().__init__(model, machine, settings)

    def wrap(self) -> None:
        """Leave the model unwrapped, since it exchanges its gradients itself."""

    def _owns(self, name: str) -> bool:
        """Return whether this process holds the one copy of a weight that is counted and saved."""
        return True

    def clip_gradients(self) -> Tensor:
        gradients = {name: local_shard(weight.grad) for name, weight in self.weights.items() if weight.grad is not None}
        own_norm = torch.nn.utils.get_total_norm([gradient for name, gradient in gradients.items() if self._owns(name)])
        norm = self.accelerator.reduce(own_norm.to(self.accelerator.device).square(), "sum").sqrt()
        if limit := self.settings.max_grad_norm:
            torch._foreach_mul_(list(gradients.values()), (limit / (norm + 1e-6)).clamp(max=1))
        return norm

    @abstractmethod
    def _gather_one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        """Yield each whole tensor in rank 0, and nothing in the other processes."""

    def gather(self, tensors: Tensors) -> Tensors:
        arriving = self._gather_one_by_one({name: tensor.detach() for name, tensor in tensors.items()})
        return (
            _map_from_disk(arriving, self.settings.scratch_dir) if self.accelerator.is_main_process else dict(arriving)
        )

    def copy_off_device(self, tensors: Tensors) -> Tensors:
        return _map_from_disk(tensors.items(), self.settings.scratch_dir)

    @contextmanager
    def whole_model(self) -> Iterator[PreTrainedModel | None]:
        if not (weights := self.gather(dict(self.weights))):
            yield None
            return
        model = build_from_weights(self.build_empty, copy.deepcopy(self.model.config), weights)
        if model.can_generate():
            model.generation_config = self.model.generation_config
        device = self.accelerator.device
        size = sum(weight.nbytes for weight in weights.values())
        fits_on_device = device.type == "cuda" and size < 0.7 * torch.cuda.mem_get_info(device)[0]
        try:
            yield model.to(device) if fits_on_device else model
        finally:
            model.to("meta")  # so that a reference which is left over holds no memory


def _map_from_disk(tensors: Iterable[tuple[str, Tensor]], folder: str) -> Tensors:
    """Write the tensors to a temporary file, and map them from there. The system keeps in memory what it can spare."""
    layout = {}
    with tempfile.TemporaryFile(dir=folder) as file:
        for name, tensor in tensors:
            file.write(bytes(-file.tell() % 64))  # aligned, as tensors are in memory
            layout[name] = file.tell(), tensor.dtype, tensor.shape
            file.write(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        if not layout:
            return {}
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return {
        name: torch.frombuffer(mapped, dtype=dtype, count=shape.numel(), offset=offset).view(shape)
        for name, (offset, dtype, shape) in layout.items()
    }
