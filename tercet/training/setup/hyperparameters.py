"""Chooses every hyperparameter that the user left open."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ...configuration.base_config import TercetConfig
from ...modeling.flops import TokenFlops
from ...options.fields import without_none
from ...options.groups import LIMITS, OptimizationOptions
from ...tasks.needs import Tuning
from .recipes import FAMILY_DEFAULTS, FAST_OPTIMIZER, FAST_WEIGHT_DECAY, FINE_TUNING_OPTIMIZER
from .workload import Workload

_MICRO_BATCH_ELEMENTS = 4096 * 512 * 12  # tokens × width × blocks that one micro-batch holds by default
_MAX_SHORT_STEPS = 1500  # in such a run a translator changes so fast that it gains from larger steps with less momentum
_MAX_WEIGHT_DECAY = 0.4
_SAMPLED_SHARE = 0.1  # of the vocabulary, under a sampled softmax
_MIN_SAMPLED_VOCABULARY = 2000  # a tenth of fewer tokens is too small a sample
_MAX_SMALL_WIDTH = 256  # a wider model trains for so long that its start matters little, and has much to forget
_MIN_COUNTED_VOCABULARY = 1000  # fewer tokens, such as letters, are each seen often enough in the first steps
_SMALL_ENCODER_RATE_FACTOR = 0.4  # of Muon's rate for a new model
_LORA_RATE_FACTOR = 10  # over the rate for all weights
LORA_FLOPS_SHARE = 2 / 3  # of a step on all weights, since a frozen matrix gets no gradient


@dataclass(frozen=True)
class Limits:
    """A run ends at the nearest of these. A limit that is not set is infinite."""

    max_steps: float = math.inf
    num_train_epochs: float = math.inf
    max_minutes: float = math.inf


@dataclass(frozen=True)
class Hyperparameters:
    """The optimization options with every value chosen."""

    limits: Limits
    patience: int
    eval_steps: int
    batch_tokens: int  # with `batch_examples`, the mean number in a batch
    gradient_accumulation_steps: int
    optimizer: str
    learning_rate: float
    lr_scheduler_type: str
    warmup_steps: int
    warmup_ratio: float
    adam_beta1: float
    adam_beta2: float
    adam_epsilon: float
    weight_decay: float
    max_grad_norm: float
    label_smoothing_factor: float
    sampled_softmax: float
    counted_init: bool
    frozen_layers: int
    skip_dropout: bool
    seed: int
    batch_examples: int | None = None

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        limits = Limits(**{name: options[name] for name in LIMITS if options.get(name)})
        return cls(limits, **{one.name: options[one.name] for one in fields(cls) if one.name in options})

    def to_options(self) -> dict[str, Any]:
        """Return the flat options that repeat these choices."""
        limits = {name: None if value == math.inf else value for name, value in vars(self.limits).items()}
        return limits | {name: value for name, value in vars(self).items() if name != "limits"}


@dataclass(frozen=True)
class ModelFacts:
    """What a plan needs to know about the model."""

    config: TercetConfig
    recipe: str  # `fast`, `paper`, or `fine-tuning` for a pretrained model
    max_epochs: float  # in a run without a limit
    may_freeze: bool = False  # whether layers may be frozen without the user's asking
    labels_whole_texts: bool = False  # whether an example has one target, and not one for each token
    uses_lora: bool = False
    scores_every_token: bool = False  # whether each position goes through an output layer over the vocabulary
    may_count: bool = False  # whether it learns to predict tokens, and has no weights yet
    knows_task: bool = False  # whether it is a trained embedder, or a published model whose head has all the labels
    suits_muon: bool = False  # whether `fast` pretrained it on masked tokens, and now makes it a classifier or a tagger
    tuning: Tuning | None = None  # if a pretrained encoder is fine-tuned
    stays_whole: bool = False  # whether it keeps its layers and its lengths, however short the time is
    stored_layers: int | None = None  # of the pretrained model, which may have more than the run keeps
    has_fitted_head: bool = False  # whether it is a frozen classifier that the run continues
    scoring_passes: float = 1  # over the validation examples, that a run takes at least
    is_resumed: bool = False


def choose_hyperparameters(
    options: OptimizationOptions, model: ModelFacts, workload: Workload, validation_tokens: int
) -> Hyperparameters:
    """Choose by the precedence `base | recipe | from_data | given`."""
    config = model.config
    options = replace(options, batch_tokens=workload.given_batch_tokens(options))
    given = _complete_warm_up(without_none(vars(options)))
    base: dict[str, Any] = {
        "warmup_ratio": 0.0,
        "adam_beta1": 0.9,
        "label_smoothing_factor": FAMILY_DEFAULTS[config.family].label_smoothing,
        "sampled_softmax": 1.0,
        "counted_init": False,
        "frozen_layers": 0,
        "skip_dropout": False,
        "patience": 0,
    }
    if not given.keys() & set(LIMITS):
        base |= {"patience": 3, "num_train_epochs": model.max_epochs}
    recipe = _RECIPES[model.recipe](options, given, model, workload)

    chosen = base | recipe | given
    batch_tokens = chosen["batch_tokens"]
    blocks = config.num_hidden_layers + getattr(config, "decoder_layers", 0)
    elements = batch_tokens * config.hidden_size * blocks
    from_data = {
        "gradient_accumulation_steps": math.ceil(elements / (_MICRO_BATCH_ELEMENTS * workload.room)),
        "eval_steps": _eval_steps(batch_tokens, chosen["patience"], workload, validation_tokens),
    }
    return Hyperparameters.from_options(base | recipe | from_data | given)


def _complete_warm_up(given: dict[str, Any]) -> dict[str, Any]:
    """Turn off the other way to end the warm-up if the user gave one, so that the recipe does not shorten it."""
    if "warmup_steps" in given:
        return {"warmup_ratio": 0.0} | given
    if "warmup_ratio" in given:
        return {"warmup_steps": 2**31 if given["warmup_ratio"] else 0} | given
    return given


def _fast(options: OptimizationOptions, given: dict[str, Any], model: ModelFacts, workload: Workload) -> dict[str, Any]:
    """Choose Muon, and what helps a small model in a short run."""
    config = model.config
    defaults = FAMILY_DEFAULTS[config.family]
    batch_tokens = options.batch_tokens or _new_model_batch(options, config, workload)
    tokens, steps = _run_length(options, model, workload, batch_tokens)
    rate = _muon_rate(config, steps) * defaults.learning_rate_factor * (0.3 if options.optimizer == "adamw" else 1)
    is_small = config.hidden_size <= _MAX_SMALL_WIDTH and config.vocab_size >= _MIN_COUNTED_VOCABULARY
    chosen = FAST_OPTIMIZER | {"batch_tokens": batch_tokens, "counted_init": model.may_count and is_small}
    if (chosen | given)["counted_init"] and config.is_encoder_decoder and steps <= _MAX_SHORT_STEPS:
        chosen["adam_beta1"] = 0.8
        rate *= 1.3
    chosen["learning_rate"] = float(f"{rate:.2g}")
    repeats_data = tokens > defaults.epochs_without_dropout * workload.tokens
    if repeats_data and defaults.decay_epochs and config.dropout:  # a user who turns dropout off wants a close fit
        decay_steps = defaults.decay_epochs * workload.tokens / batch_tokens
        chosen["weight_decay"] = _weight_decay(options.learning_rate or rate, decay_steps)
    if not repeats_data and _sampling_saves_time(options, model, workload):
        chosen["sampled_softmax"] = _SAMPLED_SHARE
    return chosen


def _run_length(
    options: OptimizationOptions, model: ModelFacts, workload: Workload, batch_tokens: int
) -> tuple[float, float]:
    """Estimate the tokens that the limits allow, and the steps that the run will take."""
    tokens = workload.tokens_seen(model.config.to_dict(), replace(options, batch_tokens=batch_tokens))
    return tokens, min(tokens, model.max_epochs * workload.tokens) / batch_tokens


def _muon_rate(config: TercetConfig, steps: float) -> float:
    """Return Muon's peak learning rate, which is lower for a wider model and for a longer run."""
    return 1e-2 * min(1, max(0.4, (800 / steps) ** 0.3)) * (128 / config.hidden_size) ** 0.5


def _weight_decay(rate: float, steps: float) -> float:
    """Choose the decay under which an update fades within `steps`: their number is 1 / (rate · decay)."""
    return round(min(_MAX_WEIGHT_DECAY, max(FAST_WEIGHT_DECAY, 1 / (rate * steps))), 2)


def _sampling_saves_time(options: OptimizationOptions, model: ModelFacts, workload: Workload) -> bool:
    """Return whether a sampled softmax buys enough further steps to make up for learning a little less in each."""
    is_limited_by_time = workload.flops_budget and not (options.max_steps or options.num_train_epochs)
    is_on_cpu = not workload.block_steps
    flops = TokenFlops.of_shape(model.config.to_dict())
    has_large_head = model.scores_every_token and flops.head >= flops.total / 3
    return bool(
        is_limited_by_time and is_on_cpu and has_large_head and model.config.vocab_size >= _MIN_SAMPLED_VOCABULARY
    )


def _paper(
    options: OptimizationOptions, given: dict[str, Any], model: ModelFacts, workload: Workload
) -> dict[str, Any]:
    """Choose the published optimizer. Without a published rate, take the peak of Vaswani's formula."""
    published = FAMILY_DEFAULTS[model.config.family].paper_optimizer
    rate = (model.config.hidden_size * ((published | given)["warmup_steps"] or 4000)) ** -0.5
    batch_tokens = _new_model_batch(options, model.config, workload)
    return {"optimizer": "adamw", "learning_rate": rate, "batch_tokens": batch_tokens} | published


def _fine_tuning(
    options: OptimizationOptions, given: dict[str, Any], model: ModelFacts, workload: Workload
) -> dict[str, Any]:
    """Fit the batch to the time limit. Most models get AdamW, at 5e-5 for width 768 and more for narrower ones."""
    config = model.config
    flops = TokenFlops.of_shape(config.to_dict())
    budget = workload.flops_budget or math.inf
    frozen_layers = options.frozen_layers or 0
    tunes_top = model.labels_whole_texts and frozen_layers > config.num_hidden_layers / 2
    # A batch has 16 examples. It shrinks if the time limit would leave too few steps.
    least_examples = 8 if tunes_top else 4
    example_tokens = workload.tokens / workload.examples
    tokens = budget / (flops.in_blocks(frozen_layers) * (LORA_FLOPS_SHARE if model.uses_lora else 1))
    wanted_steps = 400 if model.may_freeze else 200
    least_tokens = max(256, least_examples * example_tokens)
    batch_tokens = round(min(4096, 16 * example_tokens, max(least_tokens, tokens / wanted_steps)))
    chosen = FINE_TUNING_OPTIMIZER | {"batch_tokens": batch_tokens}
    if _keeps_muon(options, model):
        _, steps = _run_length(options, model, workload, options.batch_tokens or batch_tokens)
        rate = _SMALL_ENCODER_RATE_FACTOR * _muon_rate(config, steps)
        return chosen | {"optimizer": "muon", "learning_rate": float(f"{rate:.2g}")}
    rate = 5e-5 * max(1, 768 / config.hidden_size)
    if model.knows_task:  # at the usual rate, it forgets more than a few thousand examples teach
        rate = 2e-5 * max(1, 384 / config.hidden_size)
    if model.uses_lora:
        rate *= _LORA_RATE_FACTOR
    elif model.may_freeze and budget < math.inf and not model.knows_task:
        # An encoder that gets few steps, or has few layers, needs larger ones.
        steps = tokens / (options.batch_tokens or batch_tokens)
        factor = math.sqrt(3000 / steps * max(1, 12 / config.num_hidden_layers))
        # A classifier's batch holds only a few labels, and with much larger steps it does not settle.
        highest = (2 if tunes_top else 1.2) * rate if model.labels_whole_texts else 3e-4
        rate = float(f"{max(rate, min(highest, rate * factor)):.2g}")
    return chosen | {"learning_rate": rate}


def _keeps_muon(options: OptimizationOptions, model: ModelFacts) -> bool:
    """Return whether a small encoder is fine-tuned with Muon, as it was pretrained.

    Muon leaves weights several times the size of a published encoder's, so AdamW's usual rates hardly move them.
    Embedders and readers keep AdamW, with which they learn more.
    A rate that comes without the name of an optimizer is meant for AdamW, as for any other pretrained model.
    """
    is_small = model.config.hidden_size <= _MAX_SMALL_WIDTH
    wants_adamw = options.optimizer == "adamw" or (options.learning_rate and not options.optimizer)
    return model.suits_muon and is_small and not model.uses_lora and not wants_adamw


_RECIPES = {"fast": _fast, "paper": _paper, "fine-tuning": _fine_tuning}


def _new_model_batch(options: OptimizationOptions, config: TercetConfig, workload: Workload) -> int:
    """Choose the batch of a new model. A short run gains more from many steps than it loses by small batches."""
    usual = workload.usual_batch_tokens(config.hidden_size)
    if options.max_steps or workload.block_steps:  # on a GPU, a smaller batch would not give more steps
        return usual
    tokens = workload.tokens_seen(config.to_dict(), options)
    return round(max(512, min(usual, tokens / FAMILY_DEFAULTS[config.family].min_steps)))


def _eval_steps(batch_tokens: int, patience: int, workload: Workload, validation_tokens: int) -> int:
    """Evaluate seldom enough to cost about 1% of the run, but once an epoch if evaluations decide when it ends."""
    steps = max(200, 30 * validation_tokens // batch_tokens)
    steps_per_epoch = math.ceil(workload.tokens / batch_tokens)
    return min(steps, max(20, steps_per_epoch)) if patience else steps
