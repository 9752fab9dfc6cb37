"""What sharding and stages share: no process holds the whole model, so the first collects it on disk."""

import copy
import mmap
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.backbone.weight_init import build_from_weights
from ..muon import local
from ..options import TrainingOptions
from .replicated import Replicated, Tensors


class Divided(Replicated, ABC):
    splits_model = True

    def __init__(self, model: PreTrainedModel, options: TrainingOptions, accelerator: Accelerator) -> None:
        self.kind = type(model)  # FSDP gives it a class of its own
        super().__init__(model, options, accelerator)

    def begin(self, optimizers: list[torch.optim.Optimizer]) -> list[torch.optim.Optimizer]:
        self.wrapped = self.model
        return optimizers

    def _counts(self, name: str) -> bool:
        """Whether this process's part of that weight is the one that stands for its copies."""
        return True

    def clip(self) -> Tensor:
        gradients = {name: local(weight.grad) for name, weight in self.weights.items() if weight.grad is not None}
        own = torch.nn.utils.get_total_norm([gradient for name, gradient in gradients.items() if self._counts(name)])
        norm = self.accelerator.reduce(own.to(self.accelerator.device).square(), "sum").sqrt()
        if limit := self.options.max_grad_norm:
            torch._foreach_mul_(list(gradients.values()), (limit / (norm + 1e-6)).clamp(max=1))
        return norm

    @abstractmethod
    def _one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        """Yields the whole tensors in the first process, and nothing in the others."""

    def gathered(self, tensors: Tensors) -> Tensors:
        arriving = self._one_by_one({name: tensor.detach() for name, tensor in tensors.items()})
        return _on_disk(arriving, self.options.output_dir) if self.accelerator.is_main_process else dict(arriving)

    def kept(self, tensors: Tensors) -> Tensors:
        return _on_disk(tensors.items(), self.options.output_dir)

    @contextmanager
    def whole(self) -> Iterator[PreTrainedModel | None]:
        if not (weights := self.gathered(dict(self.weights))):
            yield None
            return
        model, device = (
            build_from_weights(self.kind, copy.deepcopy(self.model.config), weights),
            self.accelerator.device,
        )
        if model.can_generate():
            model.generation_config = self.model.generation_config
        size = sum(weight.nbytes for weight in weights.values())
        fits = device.type == "cuda" and size < 0.7 * torch.cuda.mem_get_info(device)[0]
        try:
            yield model.to(device) if fits else model
        finally:
            model.to("meta")  # whoever still names it holds no memory


def _on_disk(tensors: Iterable[tuple[str, Tensor]], folder: str) -> Tensors:
    """The same tensors, mapped from a file without a name. The system keeps as much of it in memory as it can spare."""
    places = {}
    with tempfile.TemporaryFile(dir=folder) as file:
        for name, tensor in tensors:
            file.write(bytes(-file.tell() % 64))  # aligned, as tensors are in memory
            places[name] = file.tell(), tensor.dtype, tensor.shape
            file.write(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        if not places:
            return {}
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return {
        name: torch.frombuffer(mapped, dtype=dtype, count=shape.numel(), offset=offset).view(shape)
        for name, (offset, dtype, shape) in places.items()
    }
