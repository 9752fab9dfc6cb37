"""Calculates the memory that training takes on one device, from a model on the meta device."""

import math
from collections import Counter
from collections.abc import Iterable

from torch import Tensor
from transformers import PreTrainedModel

from ..distributed.stages import count_micro_batches
from ..modeling.backbone.block import Block
from ..modeling.flops import scored_share
from ..modeling.losses.linear_cross_entropy import rows_per_chunk
from ..options.groups import RuntimeOptions
from ..training.optim.optimizers import goes_to_muon, matrices_at_once
from ..training.setup.hyperparameters import Hyperparameters

_FLOAT = 4  # bytes. Weights that learn, gradients and optimizer state are fp32 under either precision.
_HEAP_FACTOR = 1.5  # what glibc's heap takes for short-lived tensors, over their size. It was measured.


class MemoryModel:
    """Each public method returns the peak of one device in bytes, without the libraries' own memory."""

    def __init__(
        self, model: PreTrainedModel, hyper: Hyperparameters, runtime: RuntimeOptions, length: int, on_cpu: bool
    ) -> None:
        self.model = model
        self.hyper = hyper
        self.runtime = runtime
        self.length = length
        self.on_cpu = on_cpu
        self.weights = dict(model.named_parameters())
        self.blocks = {name: module for name, module in model.named_modules() if isinstance(module, Block)}

    def data_parallel(self, devices: int) -> float:
        buckets = (
            _FLOAT * _elements(_learning(self.weights).values()) if devices > 1 else 0
        )  # DDP's copy of the gradients
        return self._peak(self.weights, self._activations(self.blocks.values(), self._tokens(devices))) + buckets

    def fsdp(self, devices: int) -> float:
        """Count as whole the weights outside the blocks and two blocks, each with a gradient and copies to send."""
        sizes = [_gathered_bytes(block.parameters()) for block in self.blocks.values()]
        gathered = _gathered_bytes(self.weights.values()) - sum(sizes) + 2 * max(sizes)
        activations = self._activations(self.blocks.values(), self._tokens(devices))
        return self._peak(self.weights, activations + gathered, shards=devices)

    def pipeline(self, stages: list[range], replicas: int) -> float:
        """Return the peak of the fullest stage. Under 1F1B, it holds a micro-batch for each stage from it on."""
        micro_batches = self.micro_batches(len(stages), replicas)
        tokens = self._tokens(replicas, micro_batches)
        messages = 2 * micro_batches * (tokens + self.length) * self.model.config.hidden_size * _FLOAT
        any_block = tuple(f"{name}." for name in self.blocks)
        peaks = []
        for stage, layers in enumerate(stages):
            own_blocks = any_block[layers.start : layers.stop]
            is_at_an_end = stage in (0, len(stages) - 1)
            weights = {
                name: weight
                for name, weight in self.weights.items()
                if name.startswith(own_blocks) or (is_at_an_end and not name.startswith(any_block))
            }
            in_flight = len(stages) - stage
            blocks = list(self.blocks.values())[layers.start : layers.stop]
            activations = self._activations(blocks, tokens * in_flight, with_head=in_flight == 1)
            peaks.append(self._peak(weights, activations + messages))
        return max(peaks)

    def micro_batches(self, stages: int, replicas: int) -> int:
        examples = self.hyper.batch_tokens / self.length / replicas
        return count_micro_batches(examples, self.hyper.gradient_accumulation_steps, stages)

    def _tokens(self, replicas: int, micro_batches: int | None = None) -> int:
        """Return the tokens of one micro-batch, which holds whole examples."""
        rows = max(1, self.hyper.batch_tokens // self.length)
        return math.ceil(rows / replicas / (micro_batches or self.hyper.gradient_accumulation_steps)) * self.length

    def _peak(self, weights: dict[str, Tensor], activations: float, shards: int = 1) -> float:
        """Add the weights and, for those that learn, a gradient and one state tensor under Muon or two under Adam.

        Muon works after the backward pass, so only the larger of its scratch space and the activations counts.
        """
        frozen = sum(weight.nbytes for weight in weights.values() if not weight.requires_grad)
        weights = _learning(weights)
        shapes = Counter(one.shape for name, one in weights.items() if goes_to_muon(name, one, self.hyper.optimizer))
        state = 4 * _elements(weights.values()) - sum(count * shape.numel() for shape, count in shapes.items())
        at_once = (min(count, matrices_at_once(shape, self.on_cpu)) * shape.numel() for shape, count in shapes.items())
        short_lived = max(activations, 4 * _FLOAT * max(at_once, default=0))
        return (frozen + _FLOAT * state) / shards + short_lived * (_HEAP_FACTOR if self.on_cpu else 1)

    def _activations(self, blocks: Iterable[Block], tokens: int, with_head: bool = True) -> float:
        config = self.model.config
        saved = list(map(self._saved_per_token, blocks))
        if self.runtime.gradient_checkpointing:  # only each block's input is saved, and one block is run again
            per_token = _FLOAT * config.hidden_size * len(saved) + max(saved)
        else:
            per_token = sum(saved)
        total = tokens * (per_token + max(saved) / 2)  # the backward pass of a block needs half as much again
        if with_head:
            rows = min(tokens * scored_share(self.model), rows_per_chunk(config.vocab_size, self.on_cpu))
            gradients = 2 if self.model.lm_head.weight.requires_grad else 0
            total += _FLOAT * config.vocab_size * (2 * rows + gradients * config.hidden_size)
        return total

    def _saved_per_token(self, block: Block) -> float:
        """Return the bytes that a block saves for its backward pass."""
        config = self.model.config
        width = config.hidden_size
        heads_width = config.num_attention_heads * config.head_dim
        narrow = 2 if self.runtime.precision in ("bf16", "fp16") else _FLOAT
        attentions = 1 if block.cross_attn is None else 2
        sublayers = attentions + 1
        inner_tensors = 4 if config.feed_forward == "gated" else 1 if config.hidden_act == "relu" else 2
        total = sublayers * width * (_FLOAT + narrow)  # each norm's input and output
        total += attentions * heads_width * (6 if config.qk_norm else 4) * (_FLOAT if self.on_cpu else narrow)
        total += inner_tensors * config.intermediate_size * narrow
        if config.dropout > 0:
            total += sublayers * width * (narrow if self.on_cpu else 1)  # the masks
        if self.on_cpu and config.attention_dropout > 0:
            # Torch's fused attention has no dropout on a CPU, so the weights, their mask and their product are saved.
            total += 3 * attentions * config.num_attention_heads * self.length * _FLOAT
        elif config.position_encoding == "relative":  # the masked bias on a GPU, and the weights on a CPU
            total += config.num_attention_heads * self.length * _FLOAT
        return total


def _learning(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: weight for name, weight in weights.items() if weight.requires_grad}


def _gathered_bytes(weights: Iterable[Tensor]) -> int:
    """Count each weight with its copy in transit, and as much again for a gradient."""
    return sum(weight.nbytes * (4 if weight.requires_grad else 2) for weight in weights)


def _elements(weights: Iterable[Tensor]) -> int:
    return sum(weight.numel() for weight in weights)
