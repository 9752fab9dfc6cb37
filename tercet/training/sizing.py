"""How large a model, a batch and a run are, given the corpus and the limits."""

import math
from dataclasses import dataclass
from typing import Any

from ..configuration.base_config import TercetConfig
from ..configuration.presets import SIZES, preset_fields
from .options import TrainingOptions

Shape = dict[str, Any]  # fields of a config

_CORPUS_TOKENS = {"tiny": 0, "small": 5e6, "base": 1e8, "large": 5e9}  # from which a size is the default
_TOKENS_A_PARAMETER = 20  # what a model should see to repay its size (Hoffmann et al. 2022)
_TOKENS_A_TINY_PARAMETER = 3  # fewer, since the output layer and the overheads do not shrink with the blocks
_NARROW = {"hidden_size": 64, "num_attention_heads": 2}
_SHALLOW = {"encoder_layers": 2, "decoder_layers": 1}
_SINGLE_STEPS: tuple[Shape, ...] = ({}, {"num_hidden_layers": 2}, {"num_hidden_layers": 2, **_NARROW})
_BELOW_TINY: dict[str, tuple[Shape, ...]] = {
    "seq2seq": (
        {},
        {"encoder_layers": 2, "decoder_layers": 2},
        {**_SHALLOW, "intermediate_size": 256},
        {**_SHALLOW, **_NARROW, "intermediate_size": 128},
    ),
    "bert": _SINGLE_STEPS,
    "gpt": _SINGLE_STEPS,
    "forecast": ({},),
}
_FEWEST_UPDATES = 800  # that a short run's batch is cut to give


@dataclass
class Workload:
    tokens: int  # in one epoch
    examples: int
    operations: float | None  # what the time limit pays for, where there is one

    def affords(self, shape: Shape, tokens_a_parameter: float) -> bool:
        return self.operations is None or 6 * tokens_a_parameter * _block_parameters(shape) ** 2 <= self.operations


def choose_preset(family: str, work: Workload) -> str:
    """The largest size that the corpus can feed and the time limit can train."""
    fed = [size for size in SIZES if work.tokens >= _CORPUS_TOKENS[size]]
    return ["tiny", *(size for size in fed if work.affords(preset_fields(family, size), _TOKENS_A_PARAMETER))][-1]


def below_tiny(family: str, work: Workload) -> Shape:
    """What to change in `tiny` where the time limit is too short even for that."""
    tiny, steps = preset_fields(family, "tiny"), _BELOW_TINY[family]
    return next((step for step in steps if work.affords(tiny | step, _TOKENS_A_TINY_PARAMETER)), steps[-1])


def tokens_seen(shape: Shape, options: TrainingOptions, work: Workload) -> float:
    """Until the nearest limit. Infinite where there is none."""
    limits = [(options.num_train_epochs or math.inf) * work.tokens]
    if options.max_steps:
        limits.append(options.max_steps * (options.batch_tokens or _usual_batch(shape, work)))
    if work.operations:
        limits.append(work.operations / (6 * (_block_parameters(shape) + shape["vocab_size"] * shape["hidden_size"])))
    return min(limits)


def batch_tokens(shape: Shape, options: TrainingOptions, work: Workload) -> int:
    """A run that is short in time or in epochs gains more from many updates than it loses by small ones."""
    usual = _usual_batch(shape, work)
    return (
        usual if options.max_steps else round(max(512, min(usual, tokens_seen(shape, options, work) / _FEWEST_UPDATES)))
    )


def _usual_batch(shape: Shape, work: Workload) -> int:
    """Wider models take larger batches, but a small corpus should still give some dozens of updates an epoch."""
    return max(512, min(16 * shape["hidden_size"], work.tokens // 50))


def layers_to_freeze(config: TercetConfig, work: Workload) -> int:
    """The lower half, if the time limit pays for under half an epoch: new examples teach more than those layers."""
    return config.num_hidden_layers // 2 if _affordable_tokens(config, work, 0) < work.tokens / 2 else 0


def _affordable_tokens(config: TercetConfig, work: Workload, frozen_layers: int) -> float:
    """A parameter costs 6 operations a token, of which 4 are for the backward pass."""
    cost = 6 - 4 * frozen_layers / config.num_hidden_layers
    return (work.operations or math.inf) / (cost * _block_parameters(config.to_dict()))


def fine_tuning_batch(config: TercetConfig, work: Workload, frozen_layers: int) -> int:
    """16 examples; or as few as 4, where a time limit would otherwise leave fewer than 200 updates."""
    example = work.tokens / work.examples
    affordable = _affordable_tokens(config, work, frozen_layers) / 200
    return round(min(4096, 16 * example, max(256, 4 * example, affordable)))


def _block_parameters(shape: Shape) -> int:
    """Each attention has 4·width² parameters, and a feed-forward layer two or three matrices."""
    width, decoders = shape["hidden_size"], shape.get("decoder_layers", 0)
    blocks = shape.get("num_hidden_layers", shape.get("encoder_layers", 0)) + decoders
    matrices, inner = 2 + (shape.get("feed_forward") == "gated"), shape.get("intermediate_size") or 4 * width
    return (blocks + decoders) * 4 * width**2 + blocks * matrices * width * inner
