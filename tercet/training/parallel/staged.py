"""Pipeline stages under 1F1B. Each process holds some layers, and runs the model's own `forward` without the others.

Every stage of a replica collates the same batch, so masks, positions and labels never travel: only the vectors do.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

from ...modeling.backbone.block import Block
from ...modeling.backbone.weight_init import initialize_weights
from ...utils.hardware import autocast
from ...utils.logging import logger
from ..updates import Update
from .costs import Costs, passes_for
from .divided import Divided
from .replicated import Tensors

_BUCKET = 2**24  # elements of gradients that are summed in one message


class _Elsewhere(nn.Module):
    """Stands for a block of another stage."""

    def forward(self, hidden: Tensor, *context: Any) -> tuple[Tensor, None, None]:
        return hidden, None, None


class _Received(nn.Module):
    """Stands for the embedding, and gives what the stage before has made of it."""

    vectors: Tensor

    def forward(self, ids: Tensor) -> Tensor:
        return self.vectors[: ids.numel()].view(*ids.shape, -1)


class _Call(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = function


class Staged(Divided):
    def _place(self) -> dict[str, nn.Parameter]:
        model, options, device = self.model, self.options, self.accelerator.device
        stages, stack = options.pipeline_stages, model.base_model
        replicas, (replica, self.stage) = self.division.replicas // stages, divmod(self.division.replica, stages)
        self.is_first, self.is_last = self.stage == 0, self.stage == stages - 1
        passes = passes_for(options, stages, replicas)
        self.division = replace(self.division, replica=replica, replicas=replicas, passes=passes)
        self.mesh = init_device_mesh(device.type, (replicas, stages), mesh_dim_names=("replica", "stage"))
        self.group = self.mesh.get_group("replica")
        self.ends, _ = dist.new_subgroups_by_enumeration([[row[0], row[-1]] for row in self.mesh.mesh.tolist()])

        split = Costs.of(model, options.max_seq_length or 0).split(stages)
        logger.info(
            f"The stages have {', '.join(str(len(layers)) for layers in split)} layers, and {passes} passes a step."
        )
        names = {id(weight): name for name, weight in model.named_parameters()}  # which keeps none of them alive
        self.tied = [model.get_parameter(name) for name in model.all_tied_weights_keys if self.is_first or self.is_last]
        self.borrowed = {names[id(weight)] for weight in self.tied if self.is_last}

        def keep_own(block: Block) -> None:
            if (layer := list(stack.layers).index(block)) not in split[self.stage]:
                stack.layers[layer] = _Elsewhere()
                block.to("meta")

        initialize_weights(model, options.seed, then=keep_own)
        self._drop_the_ends()
        return {names[id(weight)]: weight for weight in model.to(device).parameters()}

    def _drop_the_ends(self) -> None:
        model, stack = self.model, self.model.base_model
        if not self.is_first:
            stack.embed_tokens, stack.embed_scale = _Received(), 1.0
            stack.embed_positions = stack.embed_segments = None
            stack.embed_norm = stack.embed_dropout = nn.Identity()
        if not self.is_last:
            stack.norm, stack.pooler, stack.pools = nn.Identity(), None, False
            for name in [name for name, child in model.named_children() if child is not stack]:
                delattr(model, name)

    def begin(self, optimizers: list[torch.optim.Optimizer]) -> list[torch.optim.Optimizer]:
        """Stages fix the shape of what they send, so it has room for the largest pass. The padding is never run."""
        options, device, passes = self.options, self.accelerator.device, self.division.passes
        assert options.batch_tokens and options.max_seq_length and passes
        self.room = options.batch_tokens // (self.division.replicas * passes) + options.max_seq_length
        vectors = torch.empty(self.room, self.model.config.hidden_size, device="meta", requires_grad=True)
        number, loss = (
            torch.zeros(1, dtype=torch.long, device="meta"),
            torch.empty(1, device="meta", requires_grad=True),
        )
        stage = PipelineStage(
            _Call(self._run),
            self.stage,
            options.pipeline_stages,
            device,
            input_args=(number if self.is_first else vectors,),
            output_args=(loss if self.is_last else vectors,),
            group=self.mesh.get_group("stage"),
        )
        self.schedule = Schedule1F1B(stage, passes, loss_fn=lambda loss, _: loss.sum(), scale_grads=False)
        return super().begin(optimizers)

    def _run(self, vectors: Tensor, number: Tensor) -> Tensor:
        stack = self.model.base_model
        if not self.is_first:
            stack.embed_tokens.vectors = vectors
        if self.is_last:
            loss = self._loss(self.model, self.update, int(number))
            self.total += loss.detach()
            return loss[None]
        batch = self.update.passes[int(number)]
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in batch}
        with autocast(self.accelerator.device, self.options.precision):
            hidden = stack(**inputs).last_hidden_state.flatten(0, 1).float()
        return F.pad(hidden, (0, 0, 0, self.room - len(hidden)))

    def gradients(self, update: Update) -> Tensor:
        self.update, self.total = update, torch.zeros((), device=self.accelerator.device)
        numbers = torch.arange(len(update.passes))
        self.schedule.step(*[numbers] * self.is_first, number=numbers, target=numbers, return_outputs=False)
        for weight in self.tied:  # both ends hold the embedding
            dist.all_reduce(weight.grad, group=self.ends)
        if self.division.replicas > 1:
            _sum_over(self.group, [weight.grad for weight in self.weights.values() if weight.grad is not None])
        return self.total

    def _counts(self, name: str) -> bool:
        return self.division.replica == 0 and name.partition("/")[0] not in self.borrowed

    def _one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        rank, device = self.accelerator.process_index, self.accelerator.device
        own = [(rank, name, tensor.shape, tensor.dtype) for name, tensor in tensors.items() if self._counts(name)]
        for holder, name, shape, dtype in gather_object(own):
            if rank == holder == 0:
                yield name, tensors[name]
            elif rank == holder:
                dist.send(tensors[name].to(device).contiguous(), 0)
            elif rank == 0:
                dist.recv(arrived := torch.empty(shape, dtype=dtype, device=device), holder)
                yield name, arrived


def _sum_over(group: Any, tensors: list[Tensor]) -> None:
    bucket: list[Tensor] = []
    for tensor in tensors:
        bucket.append(tensor)
        if tensor is tensors[-1] or sum(map(Tensor.numel, bucket)) >= _BUCKET:
            dist.all_reduce(flat := torch.cat([one.flatten() for one in bucket]), group=group)
            for one, summed in zip(bucket, flat.split([one.numel() for one in bucket]), strict=True):
                one.copy_(summed.view_as(one))
            bucket = []
