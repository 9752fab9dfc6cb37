"""Trains with FSDP2, where each process holds some rows of every weight, and gathers a block to run it."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from ..modeling.backbone.weight_init import initialize_weights
from .ddp import Tensors
from .split_model import SplitModel


class FullySharded(SplitModel):
    def _place_model(self) -> dict[str, nn.Parameter]:
        mesh = init_device_mesh(self.accelerator.device.type, (self.shard.replicas,))
        initialize_weights(self.model, self.settings.seed, lambda block: fully_shard(block, mesh=mesh))
        fully_shard(self.model, mesh=mesh)  # the embeddings and the head are one group, which keeps them tied
        return dict(self.model.named_parameters())

    def _no_sync(self) -> AbstractContextManager[None]:
        """Reduce the gradients after every micro-batch. Waiting for the last would take room for unsharded ones."""
        return nullcontext()

    def map_matrices(self, function: Callable[[Tensor], Tensor], matrices: Tensor, rows: int) -> Tensor:
        """Trade this process's rows of all matrices for all rows of some, apply `function`, and trade back."""
        processes = self.shard.replicas
        count, own_rows, columns = matrices.shape
        max_rows = math.ceil(rows / processes)
        # In Muon, rows of zeros stay zeros, and change nothing in the other rows.
        padded = F.pad(matrices, (0, 0, 0, max_rows - own_rows, 0, -count % processes))
        received = _all_to_all(padded.view(processes, -1, max_rows, columns))
        results = function(received.transpose(0, 1).flatten(1, 2))
        return _all_to_all(results.unflatten(1, (processes, max_rows)).transpose(0, 1)).flatten(0, 1)[:count, :own_rows]

    def _gather_one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in tensors.items():
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            if self.accelerator.is_main_process:
                yield name, whole

    def local_part(self, whole: Tensor, weight: Tensor) -> Tensor:
        if not isinstance(weight, DTensor) or whole.shape != weight.shape:  # such as Adam's count of steps
            return super().local_part(whole, weight)
        sharded = distribute_tensor(whole.to(weight.device), weight.device_mesh, weight.placements, src_data_rank=None)
        return sharded.clone()


def _all_to_all(slices: Tensor) -> Tensor:
    """Send slice i to process i. Returns the slices that were received, in the order of their senders."""
    slices = slices.contiguous()
    received = torch.empty_like(slices)
    dist.all_to_all_single(received, slices)
    return received
