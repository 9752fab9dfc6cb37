"""Trains in data parallel, where each process holds the whole model. A single process is the simplest case."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..data.corpus.corpus import DataPosition
from ..errors import TercetError
from ..modeling.backbone.block import Block
from ..modeling.backbone.weight_init import initialize_weights
from ..tasks.batches import BatchLoss, Features
from ..utils.hardware import autocast
from .collectives import sum_gradients
from .gradient_cache import backward_in_parts
from .launch import Machine


@dataclass(frozen=True)
class BatchShard:
    """Says which share of each batch this process takes. A replica is one copy of the model, whole or in stages."""

    replica: int
    replicas: int
    device: torch.device
    micro_batches: int | None = None  # if the strategy needs an exact number of them


@dataclass(frozen=True)
class GlobalBatch:
    micro_batches: list[dict[str, Tensor]]  # this replica's share of the batch
    weights: list[int]  # 1 for each micro-batch, or 0 for a filler that only keeps this process in step with the others
    targets: dict[str, Tensor]  # for each loss term, the number of targets in this replica's share
    tokens: int  # without padding, over all processes
    epochs: float  # that are done after this batch. For a stream, only whole epochs count.
    position: DataPosition  # after this batch
    is_last: bool  # whether a stream ends with this batch
    loss: BatchLoss | None = None  # if the model's own loss terms are not used


Tensors = dict[str, Tensor]  # by the weight's name in the whole model; for optimizer state, "weight's name/key"


@dataclass(frozen=True)
class StrategySettings:
    seed: int
    max_grad_norm: float
    label_smoothing: float
    batch_tokens: int
    max_seq_length: int
    gradient_accumulation_steps: int
    scratch_dir: str  # where a split model is gathered
    build_empty: Callable[[Any], PreTrainedModel] | None = None  # from a config, if the model's class is not enough


class DataParallel:
    """Places the model and computes its gradients. The other strategies override these methods.

    Every process must make the same calls, in the same order. A model on the meta device gets its weights here.
    """

    splits_model = False
    replica_group: Any = None  # the processes that hold the same layers; None for all

    def __init__(self, model: PreTrainedModel, machine: Machine, settings: StrategySettings) -> None:
        self.model = self.wrapped = model
        self.accelerator = machine.accelerator
        self.runtime = machine.runtime
        self.settings = settings
        self.shard = BatchShard(self.accelerator.process_index, self.accelerator.num_processes, self.accelerator.device)
        if self.runtime.gradient_checkpointing:  # the method's name differs between versions of transformers
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        self.weights: dict[str, nn.Parameter] = self._place_model()  # those that this process holds
        if self.runtime.torch_compile:  # one compilation serves all blocks, while the loss has no fixed shape
            for block in model.modules():
                if isinstance(block, Block):
                    block.compile(dynamic=True)

    def _place_model(self) -> dict[str, nn.Parameter]:
        initialize_weights(self.model, self.settings.seed)
        return dict(self.model.to(self.accelerator.device).named_parameters())

    # One step

    def wrap(self) -> None:
        """Prepare for the first step. The optimizers stay unwrapped, or each would update the one fp16 scaler."""
        self.wrapped = self.accelerator.prepare(self.model)

    def compute_gradients(self, batch: GlobalBatch) -> Tensor:
        """Run the forward and backward passes of a batch. Returns this process's share of the loss."""
        if batch.loss is not None:
            return self._compute_cached_gradients(batch, batch.loss)
        total = torch.zeros((), device=self.accelerator.device)
        for index in range(len(batch.micro_batches)):
            with self._no_sync() if index < len(batch.micro_batches) - 1 else nullcontext():
                loss = self._loss(batch, index)
                self.accelerator.backward(loss * self.shard.replicas)  # the replicas' gradients are averaged
            total += loss.detach()
        return total

    def _compute_cached_gradients(self, batch: GlobalBatch, batch_loss: BatchLoss) -> Tensor:
        """Compute the gradients of a loss over the whole batch. They are summed here, and not by the DDP wrapper."""
        if self.splits_model:
            raise TercetError("A loss that compares the examples of a batch cannot be sharded. Launch without FSDP.")

        def features_of(micro_batch: dict[str, Tensor]) -> Features:
            with autocast(self.accelerator.device, self.runtime.precision):
                return batch_loss.features(self.model, micro_batch)

        loss = backward_in_parts(self.accelerator, batch.micro_batches, batch.weights, features_of, batch_loss.loss)
        if self.shard.replicas > 1:
            sum_gradients(self.weights.values())
        return loss / self.shard.replicas

    def _no_sync(self) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(self.wrapped)

    def _loss(self, batch: GlobalBatch, index: int) -> Tensor:
        """Return a micro-batch's share of the loss that the model's `forward` returns. The shares add up."""
        with autocast(self.accelerator.device, self.runtime.precision):
            output = self.wrapped(**batch.micro_batches[index], loss_only=True, smoothing=self.settings.label_smoothing)
        terms = getattr(output, "terms", None) or {}
        shares = [term.targets / batch.targets[name].clamp(min=1) for name, term in terms.items()]
        share = shares[0] if shares else 1 / (self.shard.replicas * len(batch.micro_batches))
        loss = share * output.loss
        # The first term's targets have set the share. Each further term is corrected to the share of its own targets.
        for term, own_share in zip(list(terms.values())[1:], shares[1:], strict=True):
            loss = loss + (own_share - share) * term.mean()
        return batch.weights[index] * loss

    def clip_gradients(self) -> Tensor:
        """Clip the gradients. Returns the norm that they had before."""
        return self.accelerator.clip_grad_norm_(self.weights.values(), self.settings.max_grad_norm or math.inf)

    def map_matrices(self, function: Callable[[Tensor], Tensor], matrices: Tensor, rows: int) -> Tensor:
        """Apply `function` to whole matrices of `rows` rows, of which `matrices` (count, ·, ·) is this process's part.

        This is Muon's work. The replicas hold the same matrices, so each does only a share of it.
        """
        replicas = self.shard.replicas
        if replicas == 1:
            return function(matrices)
        padded = F.pad(matrices, (0, 0, 0, 0, 0, -len(matrices) % replicas))
        own = function(padded.chunk(replicas)[self.shard.replica])
        shares = [torch.empty_like(own) for _ in range(replicas)]
        dist.all_gather(shares, own, self.replica_group)
        return torch.cat(shares)[: len(matrices)]

    # Evaluating, saving and resuming

    def gather(self, tensors: Tensors) -> Tensors:
        """Return the whole tensors in rank 0, from the parts that each process holds."""
        return tensors

    def local_part(self, whole: Tensor, weight: Tensor) -> Tensor:
        """Return the part that this process holds of a tensor that is placed like `weight`."""
        return whole.to(weight.device, copy=True)

    def copy_off_device(self, tensors: Tensors) -> Tensors:
        """Copy whole tensors to where they take no room on the device. Only rank 0 calls this."""
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}

    @contextmanager
    def whole_model(self) -> Iterator[PreTrainedModel | None]:
        """Give rank 0 an ordinary model with the present weights, and the other processes None."""
        yield self.model if self.accelerator.is_main_process else None
