"""Trains in pipeline stages under 1F1B. Each process holds some layers, and runs the model's `forward` with those.

Every stage of a replica collates the same batch. So masks, positions and labels are never sent, only hidden states.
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

from ..modeling.backbone.block import Block
from ..modeling.backbone.weight_init import initialize_weights
from ..modeling.flops import TokenFlops
from ..utils.hardware import autocast
from ..utils.logging import logger
from .collectives import sum_gradients
from .ddp import GlobalBatch, Tensors
from .split_model import SplitModel
from .stages import count_micro_batches, split_into_stages


class _SkippedBlock(nn.Module):
    """Replaces a block that belongs to another stage."""

    def forward(self, hidden: Tensor, *context: Any) -> tuple[Tensor, None, None]:
        return hidden, None, None


class _ReceivedStates(nn.Module):
    """Replaces the token embedding in a later stage, and returns the hidden states from the stage before."""

    hidden: Tensor

    def forward(self, ids: Tensor) -> Tensor:
        return self.hidden[: ids.numel()].view(*ids.shape, -1)


class _FunctionModule(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = function


class PipelineParallel(SplitModel):
    def _place_model(self) -> dict[str, nn.Parameter]:
        model = self.model
        self._join_stages()
        flops = TokenFlops.of_model(model, self.settings.max_seq_length)
        stage_layers = split_into_stages(flops, self.runtime.pipeline_stages)
        sizes = ", ".join(str(len(layers)) for layers in stage_layers)
        logger.info(f"The stages have {sizes} layers, and each step has {self.shard.micro_batches} micro-batches.")

        names = {id(weight): name for name, weight in model.named_parameters()}  # ids keep no weight alive
        # Both ends hold the tied embedding. The first stage's copy is the one that is counted and saved.
        tied_names = model.all_tied_weights_keys if self.is_first or self.is_last else ()
        self.tied_weights = [model.get_parameter(name) for name in tied_names]
        self.copied_names = {names[id(weight)] for weight in self.tied_weights} if self.is_last else set()
        # Every stage holds the table of a relative bias. Here too the first stage's copy counts.
        table = model.base_model.relative_bias
        self.shared_weights = [] if table is None else [table.weight]
        if not self.is_first:
            self.copied_names |= {names[id(weight)] for weight in self.shared_weights}

        def drop_unless_own(block: Block) -> None:
            layer = list(model.base_model.layers).index(block)
            if layer not in stage_layers[self.stage]:
                model.base_model.layers[layer] = _SkippedBlock()
                block.to("meta")

        initialize_weights(model, self.settings.seed, drop_unless_own)
        self._drop_embedding_and_head()
        return {names[id(weight)]: weight for weight in model.to(self.accelerator.device).parameters()}

    def _join_stages(self) -> None:
        """Arrange the processes in a grid of replicas and stages, and find this process's place in it."""
        settings = self.settings
        stages = self.runtime.pipeline_stages
        replicas = self.accelerator.num_processes // stages
        replica, self.stage = divmod(self.accelerator.process_index, stages)
        self.is_first = self.stage == 0
        self.is_last = self.stage == stages - 1
        examples = settings.batch_tokens / settings.max_seq_length / replicas
        micro_batches = count_micro_batches(examples, settings.gradient_accumulation_steps, stages)
        self.shard = replace(self.shard, replica=replica, replicas=replicas, micro_batches=micro_batches)
        self.mesh = init_device_mesh(self.shard.device.type, (replicas, stages), mesh_dim_names=("replica", "stage"))
        self.replica_group = self.mesh.get_group("replica")
        self.end_group, _ = dist.new_subgroups_by_enumeration([[row[0], row[-1]] for row in self.mesh.mesh.tolist()])

    def _drop_embedding_and_head(self) -> None:
        """Keep the embedding only in the first stage, and the final norm and the head only in the last."""
        stack = self.model.base_model
        if not self.is_first:
            stack.embed_tokens = _ReceivedStates()
            stack.embed_scale = 1.0
            stack.embed_positions = stack.embed_segments = None
            stack.embed_norm = stack.embed_dropout = nn.Identity()
        if not self.is_last:
            stack.norm = nn.Identity()
            stack.pooler = None
            stack.has_pooling = False
            for name in [name for name, child in self.model.named_children() if child is not stack]:
                delattr(self.model, name)

    def wrap(self) -> None:
        """Make the schedule. What a stage sends has a fixed shape, with room for the largest micro-batch.

        The padding up to that shape is only sent, and never computed on.
        """
        micro_batches = self.shard.micro_batches
        assert micro_batches
        tokens = self.settings.batch_tokens // (self.shard.replicas * micro_batches)
        self.message_tokens = tokens + self.settings.max_seq_length
        hidden = torch.empty(self.message_tokens, self.model.config.hidden_size, device="meta", requires_grad=True)
        index = torch.zeros(1, dtype=torch.long, device="meta")
        loss = torch.empty(1, device="meta", requires_grad=True)
        stage = PipelineStage(
            _FunctionModule(self._run_stage),
            self.stage,
            self.runtime.pipeline_stages,
            self.accelerator.device,
            input_args=(index if self.is_first else hidden,),
            output_args=(loss if self.is_last else hidden,),
            group=self.mesh.get_group("stage"),
        )
        self.schedule = Schedule1F1B(stage, micro_batches, loss_fn=lambda loss, _: loss.sum(), scale_grads=False)

    def _run_stage(self, hidden: Tensor, index: Tensor) -> Tensor:
        """Run this stage on micro-batch `index`. Returns the hidden states to send on, or the final loss."""
        stack = self.model.base_model
        if not self.is_first:
            stack.embed_tokens.hidden = hidden
        if self.is_last:
            loss = self._loss(self.batch, int(index))
            self.total_loss += loss.detach()
            return loss[None]
        batch = self.batch.micro_batches[int(index)]
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in batch}
        with autocast(self.accelerator.device, self.runtime.precision):
            hidden = stack(**inputs).last_hidden_state.flatten(0, 1).float()
        return F.pad(hidden, (0, 0, 0, self.message_tokens - len(hidden)))

    def compute_gradients(self, batch: GlobalBatch) -> Tensor:
        self.batch = batch
        self.total_loss = torch.zeros((), device=self.accelerator.device)
        indices = torch.arange(len(batch.micro_batches))
        inputs = [indices] if self.is_first else []
        self.schedule.step(*inputs, index=indices, target=indices, return_outputs=False)
        sum_gradients(self.tied_weights, self.end_group)
        sum_gradients(self.shared_weights, self.mesh.get_group("stage"))
        if self.shard.replicas > 1:
            sum_gradients(self.weights.values(), self.replica_group)
        return self.total_loss

    def _owns(self, name: str) -> bool:
        return self.shard.replica == 0 and name.partition("/")[0] not in self.copied_names

    def _gather_one_by_one(self, tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
        rank = self.accelerator.process_index
        device = self.accelerator.device
        owned = [(rank, name, tensor.shape, tensor.dtype) for name, tensor in tensors.items() if self._owns(name)]
        for owner, name, shape, dtype in gather_object(owned):
            if rank == owner == 0:
                yield name, tensors[name]
            elif rank == owner:
                dist.send(tensors[name].to(device).contiguous(), 0)
            elif rank == 0:
                received = torch.empty(shape, dtype=dtype, device=device)
                dist.recv(received, owner)
                yield name, received
