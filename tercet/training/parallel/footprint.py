"""The memory that training takes on one device, calculated from a model that has no weights."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.backbone.block import Block
from ...modeling.losses.linear_cross_entropy import rows_per_chunk
from ..muon import matrices_at_once
from ..optimizers import goes_to_muon
from ..options import TrainingOptions
from .costs import passes_for, scored_share

_FLOAT = 4  # bytes. Weights, gradients and moments are fp32 under either precision.
_HEAP = 1.5  # what glibc's heap takes for short-lived tensors, over their size: measured, and due to its gaps


@dataclass
class Footprint:
    """In bytes, without the libraries' own."""

    model: PreTrainedModel
    options: TrainingOptions
    on_cpu: bool

    def __post_init__(self) -> None:
        self.weights = dict(self.model.named_parameters())
        self.blocks = {name: module for name, module in self.model.named_modules() if isinstance(module, Block)}

    def data_parallel(self, devices: int) -> float:
        buckets = _FLOAT * _elements(self.weights.values()) * (devices > 1)  # DDP's copy of the gradients
        return self._peak(self.weights, self._activations(self.blocks.values(), self._tokens(devices))) + buckets

    def sharded(self, devices: int) -> float:
        """What lies outside the blocks is whole, and two blocks are. Each has a gradient, and a copy that is sent."""
        sizes = [_elements(block.parameters()) for block in self.blocks.values()]
        borrowed = _FLOAT * 4 * (_elements(self.weights.values()) - sum(sizes) + 2 * max(sizes))
        activations = self._activations(self.blocks.values(), self._tokens(devices))
        return self._peak(self.weights, activations + borrowed, shards=devices)

    def staged(self, stages: list[range], replicas: int) -> float:
        """Of the fullest stage. Under 1F1B, each holds as many passes as there are stages from it to the end."""
        passes = passes_for(self.options, len(stages), replicas)
        tokens, peaks = self._tokens(replicas, passes), []
        for stage, layers in enumerate(stages):
            own, waiting = list(self.blocks)[layers.start : layers.stop], len(stages) - stage
            inside, outside = (tuple(f"{name}." for name in names) for names in (own, self.blocks))
            at_an_end = stage in (0, len(stages) - 1)
            held = {
                name: weight
                for name, weight in self.weights.items()
                if name.startswith(inside) or (at_an_end and not name.startswith(outside))
            }
            messages = 2 * passes * (tokens + self.length) * self.model.config.hidden_size * _FLOAT
            activations = self._activations(map(self.blocks.get, own), tokens * waiting, scores=waiting == 1)
            peaks.append(self._peak(held, activations + messages))
        return max(peaks)

    @property
    def length(self) -> int:
        return self.options.max_seq_length or 0

    def _tokens(self, replicas: int, passes: int | None = None) -> int:
        """In one pass, which has whole examples."""
        rows = max(1, (self.options.batch_tokens or 0) // self.length)
        return math.ceil(rows / replicas / (passes or self.options.gradient_accumulation_steps or 1)) * self.length

    def _peak(self, weights: dict[str, Tensor], of_a_pass: float, shards: int = 1) -> float:
        """A weight has a gradient, and one moment under Muon or two under Adam. Muon works when the pass is over."""
        shapes = Counter(one.shape for name, one in weights.items() if goes_to_muon(name, one, self.options))
        state = 4 * _elements(weights.values()) - sum(count * shape.numel() for shape, count in shapes.items())
        at_once = (min(count, matrices_at_once(shape, self.on_cpu)) * shape.numel() for shape, count in shapes.items())
        passing = max(of_a_pass, 4 * _FLOAT * max(at_once, default=0))
        return _FLOAT * state / shards + passing * (_HEAP if self.on_cpu else 1)

    def _activations(self, blocks: Iterable[Block | None], tokens: int, scores: bool = True) -> float:
        config = self.model.config
        kept = [self._kept_a_token(block) for block in blocks if block]
        inputs = _FLOAT * config.hidden_size * len(kept)
        # The backward pass of a block needs about as much again.
        total = tokens * ((inputs + max(kept) if self.options.gradient_checkpointing else sum(kept)) + max(kept) / 2)
        rows = min(tokens * scored_share(self.model), rows_per_chunk(config.vocab_size, self.on_cpu))
        return total + scores * _FLOAT * config.vocab_size * (2 * rows + 2 * config.hidden_size)

    def _kept_a_token(self, block: Block) -> float:
        """What a block keeps for its backward pass."""
        config, narrow = self.model.config, 2 if self.options.precision == "bf16" else _FLOAT
        width, attentions = config.hidden_size, 1 + (block.cross_attn is not None)
        sublayers = attentions + 1
        inner = 4 if config.feed_forward == "gated" else 1 if config.hidden_act == "relu" else 2
        stream = sublayers * width * (_FLOAT + narrow)  # each norm's input and output
        heads = attentions * width * (4 + 2 * config.qk_norm) * (_FLOAT if self.on_cpu else narrow)
        masks = sublayers * width * (narrow if self.on_cpu else 1) * (config.dropout > 0)
        # Torch's fused attention has no dropout on a CPU, so there it keeps the weights, their mask and their product.
        weights = 3 * attentions * config.num_attention_heads * self.length * _FLOAT
        dense = self.on_cpu and config.attention_dropout > 0
        return stream + heads + masks + inner * config.intermediate_size * narrow + weights * dense


def _elements(weights: Iterable[Tensor]) -> int:
    return sum(weight.numel() for weight in weights)
