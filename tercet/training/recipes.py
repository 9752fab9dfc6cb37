"""The two recipes, and the defaults that follow from the corpus.

`paper` is each family's published architecture and optimizer. `fast` is what measures best on a small machine.
"""

import math
from dataclasses import dataclass
from typing import Any

from ..configuration.base_config import TercetConfig
from ..configuration.presets import SIZES, preset_fields
from .options import TrainingOptions

_NO_BIASES = {"attention_bias": False, "mlp_bias": False, "norm_bias": False}

# Each stays within what a stock runtime can express: CTranslate2, ModernBERT and Qwen3, in this order.
FAST_PARTS: dict[str, dict[str, Any]] = {
    "seq2seq": {"norm_placement": "pre", "attention_bias": False, "mlp_bias": False},
    "bert": {
        **_NO_BIASES,
        "norm_placement": "pre",
        "norm_eps": 1e-5,
        "position_encoding": "rotary",
        "feed_forward": "gated",
        "type_vocab_size": 0,
        "attention_dropout": 0.0,
        "classifier_pooling": "mean",
        "classifier_transform": True,
        "transform_bias": False,
        "scale_residual_init": True,
    },
    "gpt": {
        **_NO_BIASES,
        "norm_type": "rmsnorm",
        "position_encoding": "rotary",
        "qk_norm": True,
        "hidden_act": "relu2",
        "attention_dropout": 0.0,
    },
}

_PAPER_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "seq2seq": {
        "lr_scheduler_type": "inverse_sqrt",
        "warmup_steps": 4000,
        "adam_beta2": 0.98,
        "adam_epsilon": 1e-9,
        "weight_decay": 0.0,
    },
    "bert": {
        "learning_rate": 1e-4,
        "lr_scheduler_type": "linear",
        "warmup_steps": 10_000,
        "warmup_ratio": 0.1,
        "adam_beta2": 0.999,
        "adam_epsilon": 1e-6,
        "weight_decay": 0.01,
    },
    # GPT-2's paper does not give its optimizer. This is GPT-3's, whose smallest model has the same size.
    "gpt": {
        "learning_rate": 6e-4,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 750,
        "warmup_ratio": 0.1,
        "adam_beta2": 0.95,
        "adam_epsilon": 1e-8,
        "weight_decay": 0.1,
    },
}

_FINE_TUNING = {
    "optimizer": "adamw",
    "lr_scheduler_type": "linear",
    "warmup_steps": 500,
    "warmup_ratio": 0.1,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "weight_decay": 0.01,
}

_CORPUS_TOKENS = {"tiny": 0, "small": 5e6, "base": 1e8, "large": 5e9}  # from which a size is the default
_TOKENS_A_PARAMETER = 20  # what a model should see to repay its size (Hoffmann et al. 2022)
_PASS_ELEMENTS = 4096 * 512 * 12  # tokens × width × blocks that one pass holds by default


@dataclass
class Workload:
    tokens: int  # in one epoch
    examples: int
    operations: float | None  # what the time limit pays for, where there is one


def choose_preset(family: str, work: Workload) -> str:
    """The largest size that the corpus can feed and the time limit can train."""

    def affordable(size: str) -> bool:
        parameters = _block_parameters(preset_fields(family, size))
        return work.operations is None or 6 * parameters * _TOKENS_A_PARAMETER * parameters <= work.operations

    return [size for size in SIZES if size == "tiny" or (work.tokens >= _CORPUS_TOKENS[size] and affordable(size))][-1]


def fast_architecture(family: str, shape: dict[str, Any], options: TrainingOptions, work: Workload) -> dict[str, Any]:
    """The parts of `fast`. Dropout repays its cost only where the corpus is seen many times."""
    parts = dict(FAST_PARTS[family])
    if parts.get("feed_forward") == "gated":  # three matrices in the room of two
        parts["intermediate_size"] = 8 * math.ceil(shape["hidden_size"] / 3)
    limits = [options.num_train_epochs or math.inf]
    if options.max_steps:
        limits.append(
            options.max_steps * (options.batch_tokens or _batch_tokens(shape["hidden_size"], work)) / work.tokens
        )
    if work.operations:
        parameters = _block_parameters(shape) + shape["vocab_size"] * shape["hidden_size"]
        limits.append(work.operations / (6 * parameters * work.tokens))
    # Masking shows a model different targets in each epoch, so BERT takes far longer to learn a corpus by heart.
    parts["dropout"] = 0.1 if min(limits) > (40 if family == "bert" else 4) else 0.0
    return parts


def fill_optimization(options: TrainingOptions, config: TercetConfig, work: Workload, most_epochs: float) -> None:
    """Settle every option of the loop that the user left open."""
    width, pretrained = config.hidden_size, options.model_name_or_path is not None
    if options.warmup_steps is not None:  # the user's warm-up is not shortened
        options.fill(warmup_ratio=0.0)
    elif options.warmup_ratio is not None:
        options.fill(warmup_steps=2**31 if options.warmup_ratio else 0)

    if pretrained:
        # The smaller a model, the larger the rate that it takes: 5e-5 at width 768.
        batch_tokens = _fine_tuning_batch(config, work, options.frozen_layers or 0)
        options.fill(learning_rate=5e-5 * max(1, 768 / width), batch_tokens=batch_tokens)
        options.fill(**_FINE_TUNING)
    elif options.recipe == "paper":
        options.fill(optimizer="adamw", **_PAPER_OPTIMIZERS[config.family])
        options.fill(learning_rate=(width * (options.warmup_steps or 4000)) ** -0.5)  # the peak of Vaswani's formula
    else:
        options.fill(optimizer="muon", lr_scheduler_type="linear", warmup_steps=50, warmup_ratio=0.1)
        peak = 5e-3 if options.optimizer == "muon" else 2e-3
        options.fill(learning_rate=peak * (128 / width) ** 0.5, adam_beta2=0.98, adam_epsilon=1e-9, weight_decay=0.1)
    options.fill(
        warmup_ratio=0.0,
        adam_beta1=0.9,
        label_smoothing_factor=0.1 if config.family == "seq2seq" else 0.0,
        batch_tokens=_batch_tokens(width, work),
    )
    assert options.batch_tokens is not None
    blocks = config.num_hidden_layers + getattr(config, "decoder_layers", 0)
    options.fill(gradient_accumulation_steps=math.ceil(options.batch_tokens * width * blocks / _PASS_ELEMENTS))

    if not (options.max_steps or options.num_train_epochs or options.max_minutes):
        options.fill(patience=3, num_train_epochs=3.0 if pretrained else most_epochs)
    options.fill(patience=0)


def _batch_tokens(width: int, work: Workload) -> int:
    """Wider models take larger batches, but a small corpus should still give some dozens of updates an epoch."""
    return max(512, min(16 * width, work.tokens // 50))


def layers_to_freeze(config: TercetConfig, work: Workload) -> int:
    """The lower half, if the time limit pays for under half an epoch: new examples teach more than those layers."""
    return config.num_hidden_layers // 2 if _affordable_tokens(config, work, 0) < work.tokens / 2 else 0


def _affordable_tokens(config: TercetConfig, work: Workload, frozen_layers: int) -> float:
    """A parameter costs 6 operations a token, of which 4 are for the backward pass."""
    cost = 6 - 4 * frozen_layers / config.num_hidden_layers
    return (work.operations or math.inf) / (cost * _block_parameters(config.to_dict()))


def _fine_tuning_batch(config: TercetConfig, work: Workload, frozen_layers: int) -> int:
    """16 examples; or as few as 4, where a time limit would otherwise leave fewer than 200 updates."""
    example = work.tokens / work.examples
    affordable = _affordable_tokens(config, work, frozen_layers) / 200
    return round(min(4096, 16 * example, max(256, 4 * example, affordable)))


def _block_parameters(shape: dict[str, Any]) -> int:
    """Attention has 4·width² parameters, and the feed-forward layer 8·width²."""
    blocks = 12 * shape.get("num_hidden_layers", shape.get("encoder_layers", 0)) + 16 * shape.get("decoder_layers", 0)
    return blocks * shape["hidden_size"] ** 2
