"""The two recipes.

`paper` is each family's published architecture and optimizer. `fast` is what measures best on a small machine.
"""

import math
from typing import Any

from ..configuration.base_config import TercetConfig
from . import sizing
from .options import TrainingOptions
from .sizing import Shape, Workload

_NO_BIASES = {"attention_bias": False, "mlp_bias": False, "norm_bias": False}

# Each stays within what a stock runtime can express: CTranslate2, ModernBERT and Qwen3, in this order.
FAST_PARTS: dict[str, dict[str, Any]] = {
    "seq2seq": {"norm_placement": "pre", "position_encoding": "rotary", "attention_bias": False, "mlp_bias": False},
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
    },
    "gpt": {
        **_NO_BIASES,
        "norm_type": "rmsnorm",
        "position_encoding": "rotary",
        "qk_norm": True,
        "hidden_act": "relu2",
        "attention_dropout": 0.0,
    },
    "forecast": {},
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

_PASS_ELEMENTS = 4096 * 512 * 12  # tokens × width × blocks that one pass holds by default


def fast_architecture(family: str, shape: Shape, options: TrainingOptions, work: Workload) -> Shape:
    """The parts of `fast`. Dropout repays its cost only where the corpus is seen many times."""
    parts, width = dict(FAST_PARTS[family]), shape["hidden_size"]
    if parts.get("feed_forward") == "gated":  # three matrices in the room of two
        parts["intermediate_size"] = 8 * math.ceil(width / 3)
    if "scale_residual_init" not in shape:  # each block starts as the identity, so its other matrices can start large
        parts |= {"scale_residual_init": False, "zero_residual_init": True, "initializer_range": 0.7 / width**0.5}
    # Masking shows a model different targets in each epoch, so BERT takes far longer to learn a corpus by heart.
    epochs = sizing.tokens_seen(shape, options, work) / work.tokens
    parts["dropout"] = 0.1 if epochs > (40 if family == "bert" else 4) else 0.0
    return parts


def fill_optimization(options: TrainingOptions, config: TercetConfig, work: Workload, most_epochs: float) -> None:
    """Settle every option of the loop that the user left open."""
    width, shape, pretrained = config.hidden_size, config.to_dict(), options.model_name_or_path is not None
    if not pretrained:
        options.fill(batch_tokens=sizing.batch_tokens(shape, options, work))
    if options.warmup_steps is not None:  # the user's warm-up is not shortened
        options.fill(warmup_ratio=0.0)
    elif options.warmup_ratio is not None:
        options.fill(warmup_steps=2**31 if options.warmup_ratio else 0)

    if pretrained:
        # The smaller a model, the larger the rate that it takes: 5e-5 at width 768.
        batch_tokens = sizing.fine_tuning_batch(config, work, options.frozen_layers or 0)
        options.fill(learning_rate=5e-5 * max(1, 768 / width), batch_tokens=batch_tokens)
        options.fill(**_FINE_TUNING)
    elif options.recipe == "paper":
        options.fill(optimizer="adamw", **_PAPER_OPTIMIZERS[config.family])
        options.fill(learning_rate=(width * (options.warmup_steps or 4000)) ** -0.5)  # the peak of Vaswani's formula
    else:
        options.fill(optimizer="muon", lr_scheduler_type="hold_linear", warmup_steps=20, warmup_ratio=0.1)
        # A longer run takes a lower rate. So does BERT, whose gradient comes from a seventh of the tokens.
        steps = min(sizing.tokens_seen(shape, options, work), most_epochs * work.tokens) / (options.batch_tokens or 1)
        peak = 1e-2 * min(1, max(0.4, (800 / steps) ** 0.3)) * (128 / width) ** 0.5
        peak *= (0.5 if config.family == "bert" else 1) * (1 if options.optimizer == "muon" else 0.3)
        options.fill(learning_rate=float(f"{peak:.2g}"), adam_beta2=0.98, adam_epsilon=1e-9, weight_decay=0.1)
    options.fill(warmup_ratio=0.0, adam_beta1=0.9, label_smoothing_factor=0.1 if config.family == "seq2seq" else 0.0)
    assert options.batch_tokens is not None
    blocks = config.num_hidden_layers + getattr(config, "decoder_layers", 0)
    options.fill(gradient_accumulation_steps=math.ceil(options.batch_tokens * width * blocks / _PASS_ELEMENTS))

    if not options.is_limited:
        options.fill(patience=3, num_train_epochs=3.0 if pretrained else most_epochs)
    options.fill(patience=0)
