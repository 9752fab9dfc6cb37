"""Data parallel: each process holds the whole model. One process alone is the simplest case of it."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...modeling.backbone.block import Block
from ...modeling.backbone.weight_init import initialize_weights
from ...utils.hardware import autocast
from ..muon import orthogonalize
from ..options import TrainingOptions
from ..updates import Division, Update

Tensors = dict[str, Tensor]  # by the name of their weight in the whole model, and for a moment its own after a slash


class Replicated:
    """Also the interface of the other layouts. Every process must make the same calls, in the same order."""

    splits_model = False
    group: Any = None  # of the processes that hold the same layers; None for all

    def __init__(self, model: PreTrainedModel, options: TrainingOptions, accelerator: Accelerator) -> None:
        self.model, self.options, self.accelerator = model, options, accelerator
        self.division = Division(accelerator.process_index, accelerator.num_processes, accelerator.device)
        if options.gradient_checkpointing:  # transformers has renamed it
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        self.weights: dict[str, nn.Parameter] = self._place()  # those that this process holds
        for block in model.modules() if options.torch_compile else ():
            if isinstance(block, Block):  # one compilation serves them all, and the loss has no fixed shape
                block.compile(dynamic=True)

    def _place(self) -> dict[str, nn.Parameter]:
        initialize_weights(self.model, self.options.seed)
        return dict(self.model.to(self.accelerator.device).named_parameters())

    # A step

    def begin(self, optimizers: list[torch.optim.Optimizer]) -> list[torch.optim.Optimizer]:
        self.wrapped, *optimizers = self.accelerator.prepare(self.model, *optimizers)
        return optimizers

    def gradients(self, update: Update) -> Tensor:
        """Returns this process's part of the loss."""
        total = torch.zeros((), device=self.accelerator.device)
        for number in range(len(update.passes)):
            with self._unsynchronized() if number < len(update.passes) - 1 else nullcontext():
                loss = self._loss(self.wrapped, update, number)
                self.accelerator.backward(loss * self.division.replicas)  # their gradients are averaged
            total += loss.detach()
        return total

    def _unsynchronized(self) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(self.wrapped)

    def _loss(self, model: nn.Module, update: Update, number: int) -> Tensor:
        """Each term is divided by its count over the whole update, so the passes add up to one large batch."""
        with autocast(self.accelerator.device, self.options.precision):
            terms = model(**update.passes[number], loss_only=True, smoothing=self.options.label_smoothing_factor).terms
        means = [term.mean(update.targets[name]) for name, term in terms.items()]
        return update.weights[number] * torch.stack(means).sum()

    def clip(self) -> Tensor:
        """Returns the norm that the whole gradient had."""
        return self.accelerator.clip_grad_norm_(self.weights.values(), self.options.max_grad_norm or math.inf)

    def orthogonalize(self, matrices: Tensor, rows: int) -> Tensor:
        """Muon's work on matrices of one shape. The replicas have the same ones, and each does its share."""
        replica, replicas = self.division.replica, self.division.replicas
        if replicas == 1:
            return orthogonalize(matrices)
        mine = orthogonalize(F.pad(matrices, (0, 0, 0, 0, 0, -len(matrices) % replicas)).chunk(replicas)[replica])
        shares = [torch.empty_like(mine) for _ in range(replicas)]
        dist.all_gather(shares, mine, self.group)
        return torch.cat(shares)[: len(matrices)]

    # Evaluating, saving and resuming

    def gathered(self, tensors: Tensors) -> Tensors:
        """From what each process holds of them, the whole tensors in the first process."""
        return tensors

    def share(self, whole: Tensor, weight: Tensor) -> Tensor:
        """What this process holds of a tensor that goes with `weight`."""
        return whole.to(weight.device, copy=True)

    def kept(self, tensors: Tensors) -> Tensors:
        """A copy of whole tensors, off the device. Only the first process calls this."""
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}

    @contextmanager
    def whole(self) -> Iterator[PreTrainedModel | None]:
        """For the first process, an ordinary model with the present weights."""
        yield self.model if self.accelerator.is_main_process else None
