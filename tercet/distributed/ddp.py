"""Data parallel training: each process holds the whole model. A single process is the simplest case.

Computes the exact gradient of a `BatchLoss` in micro-batches and processes, by gradient caching (Gao et al. 2021).

The vectors of the whole batch are computed first, without activations. The loss then gives a gradient for each vector.
Each micro-batch runs again, and passes the gradient of its own vectors back into the weights.

The batch of one step, and how it is divided among replicas and micro-batches.

MERGED: rewrite this docstring as one idea.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..data.corpus.corpus import DataPosition
from ..errors import TercetError
from ..modeling.backbone.block import Block
from ..modeling.backbone.weight_init import initialize_weights
from ..tasks.batch_loss import BatchLoss, Features
from ..utils.hardware import autocast
from .launch import Machine


@dataclass(frozen=True)
class BatchShard:
    """Which share of each batch this process takes. A replica is one copy of the model, whole or in stages."""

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


def backward_in_parts(
    accelerator: Accelerator, batch: GlobalBatch, features_of: Callable[[dict[str, Tensor]], Features]
) -> Tensor:
    """Add this process's share of the gradient to the weights. Returns the loss of the whole batch."""
    assert batch.loss is not None
    *earlier, last = batch.micro_batches
    random_states, parts = [], []
    for micro_batch in earlier:
        random_states.append(_random_state(accelerator.device))
        with torch.no_grad():
            parts.append(features_of(micro_batch))
        parts[-1]["vectors"].requires_grad_()
    parts.append(features_of(last))  # it keeps its activations, and so runs only once

    # A filler has no rows in the loss. It still gets a gradient, of zero, so that all processes sum the same weights.
    own = _join(
        {name: rows if weight else rows[:0] for name, rows in part.items()}
        for part, weight in zip(parts, batch.weights, strict=True)
    )
    loss = batch.loss.loss(_with_other_processes(accelerator, own))
    accelerator.backward(loss)
    for micro_batch, part, state in zip(earlier, parts, random_states, strict=False):
        with _replaying(accelerator.device, state):  # the same dropout as in the first pass
            features_of(micro_batch)["vectors"].backward(part["vectors"].grad)
    return loss.detach()


def sum_gradients(weights: Iterable[nn.Parameter]) -> None:
    """Replace each gradient by its sum over the processes."""
    pending = [dist.all_reduce(weight.grad, async_op=True) for weight in weights if weight.grad is not None]
    for work in pending:
        work.wait()


def _join(parts: Iterable[Features]) -> Features:
    first, *others = parts
    return {name: torch.cat([rows, *(part[name] for part in others)]) for name, rows in first.items()}


def _with_other_processes(accelerator: Accelerator, own: Features) -> Features:
    """Return the features of the whole batch. Only this process's rows lead back to the weights."""
    if accelerator.num_processes == 1:
        return own
    shares = gather_object([{name: rows.detach().cpu() for name, rows in own.items()}])
    shares = send_to_device(shares, accelerator.device)
    shares[accelerator.process_index] = own
    return _join(shares)


def _random_state(device: torch.device) -> Tensor:
    return torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)


@contextmanager
def _replaying(device: torch.device, state: Tensor) -> Iterator[None]:
    """Draw the random numbers that followed `state` again, and then go on where the generator was before."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)
        yield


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
        self.model = model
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

    def wrap(self, optimizers: list[torch.optim.Optimizer]) -> list[torch.optim.Optimizer]:
        """Wrap the model for training, as `self.wrapped`. Returns the optimizers to step."""
        self.wrapped = self.accelerator.prepare(self.model)  # its optimizers would each update the one fp16 scaler
        return optimizers

    def compute_gradients(self, batch: GlobalBatch) -> Tensor:
        """Run the forward and backward passes of a batch. Returns this process's share of the loss."""
        if batch.loss is not None:
            return self._compute_cached_gradients(batch, batch.loss)
        total = torch.zeros((), device=self.accelerator.device)
        for index in range(len(batch.micro_batches)):
            with self._no_sync() if index < len(batch.micro_batches) - 1 else nullcontext():
                loss = self._loss(self.wrapped, batch, index)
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

        loss = backward_in_parts(self.accelerator, batch, features_of)
        if self.shard.replicas > 1:
            sum_gradients(self.weights.values())
        return loss / self.shard.replicas

    def _no_sync(self) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(self.wrapped)

    def _loss(self, model: nn.Module, batch: GlobalBatch, index: int) -> Tensor:
        """Compute a micro-batch's loss. Each term is divided by its count over the whole batch, so they add up."""
        with autocast(self.accelerator.device, self.runtime.precision):
            terms = model(**batch.micro_batches[index], loss_only=True, smoothing=self.settings.label_smoothing).terms
        means = [term.mean(batch.targets[name]) for name, term in terms.items()]
        return batch.weights[index] * torch.stack(means).sum()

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
