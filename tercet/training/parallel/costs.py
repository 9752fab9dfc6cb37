"""What a model's parts cost, and the division into stages that this gives."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from torch import nn
from transformers import PreTrainedModel

from ...errors import TercetError
from ...modeling.attention.multi_head import MultiHeadAttention
from ...modeling.backbone.block import Block
from ...modeling.models.bert import BertWithMaskedLMHead
from ..options import TrainingOptions

_PASSES_A_STAGE = 4  # which keeps the stages busy for four fifths of the time, or more


@dataclass
class Costs:
    """Operations for one token, forward and backward: 6 for each weight that it meets, and 12 · width for each key."""

    embedding: float
    blocks: list[float]
    head: float

    @classmethod
    def of(cls, model: PreTrainedModel, length: int) -> Self:
        config, blocks = model.config, [module for module in model.modules() if isinstance(module, Block)]

        def cost(block: Block) -> float:
            attentions = [module for module in block.modules() if isinstance(module, MultiHeadAttention)]
            keys = sum(attention.keys_seen(length) for attention in attentions)
            return 6 * _in_matrices(block) + 12 * config.hidden_size * keys

        head = 6 * (_in_matrices(model) - sum(map(_in_matrices, blocks)))
        return cls(6 * config.hidden_size, list(map(cost, blocks)), head * scored_share(model))

    @property
    def total(self) -> float:
        return self.embedding + sum(self.blocks) + self.head

    def of_stage(self, layers: range) -> float:
        ends = self.embedding * (layers.start == 0) + self.head * (layers.stop == len(self.blocks))
        return sum(self.blocks[layers.start : layers.stop]) + ends

    def split(self, stages: int) -> list[range]:
        """The layers of each stage, at least one. The slowest stage is as fast as it can be, then the next slowest."""
        depth = len(self.blocks)
        check_depth(depth, stages)
        # For each number of layers, the best way to divide them among the stages so far: its costs, and its cuts.
        best: dict[int, tuple[list[float], list[int]]] = {0: ([], [0])}
        for stage in range(1, stages + 1):
            best = {
                stop: min(
                    (sorted([*costs, self.of_stage(range(start, stop))], reverse=True), [*cuts, stop])
                    for start, (costs, cuts) in best.items()
                    if start < stop
                )
                for stop in range(stage, depth - (stages - stage) + 1)
            }
        return [range(*cut) for cut in pairwise(best[depth][1])]

    def idle_share(self, stages: list[range], passes: int) -> float:
        """Under 1F1B an update takes one pass through all stages, and then the slowest stage's time for each other."""
        seconds = self.total + (passes - 1) * max(map(self.of_stage, stages))
        return 1 - passes * self.total / (len(stages) * seconds)


def scored_share(model: PreTrainedModel) -> float:
    """Of the positions, those that reach the head."""
    return 0.15 if isinstance(model, BertWithMaskedLMHead) else 1.0


def passes_for(options: TrainingOptions, stages: int, replicas: int) -> int:
    """Never more than a replica has examples of the full length, unless 1F1B needs that: one for each stage."""
    examples = math.ceil((options.batch_tokens or 1) / (options.max_seq_length or 1) / replicas)
    return max(stages, min(examples, max(options.gradient_accumulation_steps or 1, _PASSES_A_STAGE * stages)))


def check_depth(depth: float, stages: int) -> None:
    if depth < stages:
        raise TercetError(f"--pipeline_stages {stages} needs as many layers, but the model has {depth}.")


def _in_matrices(module: nn.Module) -> int:
    return sum(math.prod(part.weight.shape) for part in module.modules() if isinstance(part, nn.Linear))
