"""What each model family gets by default, under each of the two recipes.

`paper` is the family's published architecture and optimizer, and never changes. `fast` is what measures best on a
small machine while the model stays exportable: to CTranslate2, to ModernBERT, and to Qwen3 and llama.cpp.
"""

from dataclasses import dataclass, field
from typing import Any

Shape = dict[str, Any]  # fields of a config


@dataclass(frozen=True)
class FamilyDefaults:
    fast_architecture: Shape = field(default_factory=dict)
    paper_optimizer: dict[str, Any] = field(default_factory=dict)
    below_tiny: tuple[Shape, ...] = ({},)  # changes to the preset `tiny`, for ever shorter time limits
    tokens_per_small_weight: float = 3  # that each of those should see. The output layer does not shrink with them.
    min_steps: int = 800  # that a short run should have. Its batch shrinks to give them.
    epochs_without_dropout: float = 4  # under `fast`, a run that can be longer gets dropout
    long_run_dropout: float = 0.1  # of a run that can be four times as long as that
    decay_epochs: float | None = None  # under `fast`, within about this many epochs weight decay forgets an update
    learning_rate_factor: float = 1  # under `fast`
    label_smoothing: float = 0.0
    tokenizer_type: str = "bpe"
    bos_is_eos: bool = False  # whether a text opens with the token that ended the one before, as in GPT-2


_NO_BIASES = {"attention_bias": False, "mlp_bias": False, "norm_bias": False}
_NARROW = {"hidden_size": 64, "num_attention_heads": 2}
_SHALLOW = {"encoder_layers": 1, "decoder_layers": 2}  # learns sooner than two encoder layers under one decoder layer
_SMALLER_STACKS: tuple[Shape, ...] = ({}, {"num_hidden_layers": 2}, {"num_hidden_layers": 2, **_NARROW})

FAMILY_DEFAULTS = {
    "seq2seq": FamilyDefaults(
        fast_architecture={
            "norm_placement": "pre",
            "position_encoding": "rotary",
            "neighbour_init": True,
            "mlp_bias": False,
        },
        paper_optimizer={  # the learning rate follows from the width and the warm-up
            "lr_scheduler_type": "inverse_sqrt",
            "warmup_steps": 4000,
            "adam_beta2": 0.98,
            "adam_epsilon": 1e-9,
            "weight_decay": 0.0,
        },
        below_tiny=(
            {},
            {"encoder_layers": 2, "decoder_layers": 2},
            {**_SHALLOW, "intermediate_size": 256},
            {**_SHALLOW, **_NARROW, "intermediate_size": 128},
        ),
        tokens_per_small_weight=1.5,  # a pair counts as the tokens of one side
        min_steps=500,
        long_run_dropout=0.2,
        decay_epochs=3,
        label_smoothing=0.1,
    ),
    "bert": FamilyDefaults(
        fast_architecture={
            **_NO_BIASES,
            "attention_bias": True,
            "neighbour_init": True,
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
        paper_optimizer={
            "learning_rate": 1e-4,
            "lr_scheduler_type": "linear",
            "warmup_steps": 10_000,
            "warmup_ratio": 0.1,
            "adam_beta2": 0.999,
            "adam_epsilon": 1e-6,
            "weight_decay": 0.01,
        },
        below_tiny=_SMALLER_STACKS,
        epochs_without_dropout=40,  # masking gives other targets in each epoch, so the corpus is memorized late
        learning_rate_factor=0.5,  # the gradient comes from a seventh of the tokens
        tokenizer_type="wordpiece",
    ),
    "gpt": FamilyDefaults(
        fast_architecture={
            **_NO_BIASES,
            "norm_type": "rmsnorm",
            "position_encoding": "rotary",
            "qk_norm": True,
            "hidden_act": "relu2",
            "attention_dropout": 0.0,
        },
        paper_optimizer={  # GPT-2's paper gives none. This is GPT-3's, whose smallest model has the same size.
            "learning_rate": 6e-4,
            "lr_scheduler_type": "cosine",
            "warmup_steps": 750,
            "warmup_ratio": 0.1,
            "adam_beta2": 0.95,
            "adam_epsilon": 1e-8,
            "weight_decay": 0.1,
        },
        below_tiny=_SMALLER_STACKS,
        bos_is_eos=True,
    ),
    "forecast": FamilyDefaults(),
}

FAST_WEIGHT_DECAY = 0.1
FAST_OPTIMIZER = {
    "optimizer": "muon",
    "lr_scheduler_type": "hold_linear",
    "warmup_steps": 20,
    "warmup_ratio": 0.1,
    "adam_beta2": 0.98,
    "adam_epsilon": 1e-9,
    "weight_decay": FAST_WEIGHT_DECAY,
}
FINE_TUNING_OPTIMIZER = {  # for a pretrained model, under either recipe
    "optimizer": "adamw",
    "lr_scheduler_type": "linear",
    "warmup_steps": 500,
    "warmup_ratio": 0.1,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "weight_decay": 0.01,
}
