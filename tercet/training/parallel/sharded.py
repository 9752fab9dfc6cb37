"""FSDP2: each process holds some rows of every weight, gradient and moment, and borrows a block while it runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from ...modeling.backbone.weight_init import initialize_weights
from ..muon import orthogonalize
from .divided import Divided
from .replicated import Tensors


class Sharded(Divided):
    def _place(self) -> dict[str, nn.Parameter]:
        mesh = init_device_mesh(self.accelerator.device.type, (self.division.replicas,))
        initialize_weights(self.model, self.options.seed, then=lambda block: fully_shard(block, mesh=mesh))
        fully_shard(self.model, mesh=mesh)  # the embeddings and the head are one group, which keeps them tied
        return dict(self.model.named_parameters())

    def _unsynchronized(self) -> AbstractContextManager[None]:
        """Every pass reduces its gradients. Waiting for the last would take room for the whole of them."""
        return nullcontext()

    def orthogonalize(self, matrices: Tensor, rows: int) -> Tensor:
        """Each process trades its rows of all the matrices for all the rows of some, and then trades back."""
        processes, (count, held, columns) = self.division.replicas, matrices.shape
        most = -(-rows // processes)
        # Rows of zeros stay zeros, and change nothing in the others.
        padded = F.pad(matrices, (0, 0, 0, most - held, 0, -count % processes))
        parts = _exchanged(padded.view(processes, -1, most, columns))
        done = orthogonalize(parts.transpose(0, 1).flatten(1, 2))
        return _exchanged(done.unflatten(1, (processes, most)).transpose(0, 1)).flatten(0, 1)[:count, :held]

    def _one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in tensors.items():
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            if self.accelerator.is_main_process:
                yield name, whole

    def share(self, whole: Tensor, weight: Tensor) -> Tensor:
        if not isinstance(weight, DTensor) or whole.shape != weight.shape:  # Adam's count of steps
            return super().share(whole, weight)
        return distribute_tensor(
            whole.to(weight.device), weight.device_mesh, weight.placements, src_data_rank=None
        ).clone()


def _exchanged(parts: Tensor) -> Tensor:
    """Part i goes to process i, and what comes from there takes its place."""
    received = torch.empty_like(parts := parts.contiguous())
    dist.all_to_all_single(received, parts)
    return received
