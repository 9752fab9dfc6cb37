"""Turns a model, a workload, a budget and the user's options into the plan of a run, by rules that stand in order."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any, NamedTuple

from ...modeling.flops import FLOPS_PER_WEIGHT, FORWARD_SHARE, TokenFlops
from ...options.fields import make_group
from ...options.groups import OptimizationOptions
from ...tasks.needs import Tuning
from ...tasks.spec import FROZEN, HEAD_FIRST
from ..budget import SHARES, Budget
from .hyperparameters import ModelFacts, choose_hyperparameters
from .workload import Workload

Options = dict[str, Any]

NEED_STEPS = {"max_steps", "num_train_epochs", "frozen_layers", "lora_r", "teacher"}  # no frozen run can obey these
SHORTEST_CROP = 64
_SHORT_LENGTH = 128
_MIN_LAYERS = 3
LARGE_WIDTH = 768
_MIN_TUNING_TOKENS = 60_000  # that an encoder must see to learn a task
_LABELLING_DEPTH = 11  # of 12 layers. The last adds little to a text's label.
_TOP_LAYERS = 3  # that a large encoder trains to label texts, if there is time for few texts
_MIN_TOP_TOKENS = 25_000  # that those layers must see. Beyond this, more layers below them gain more than more texts.
_MAX_TOP_TOKENS = 200_000  # with time for this many, the upper half is trained
_ENCODING_SHARE = 0.8  # of the time for training, for the tokens of a frozen encoder. Padding and the head take more.
_MIN_HEAD_EXAMPLES = 300
_HEAD_EXAMPLES_PER_LABEL = 40
_MIN_VALIDATION_EXAMPLES = 200


class Case(NamedTuple):
    """All that a rule may look at."""

    model: ModelFacts
    workload: Workload
    budget: Budget
    options: Options  # those of the user and of the rules before

    @property
    def flops(self) -> TokenFlops:
        return TokenFlops.of_shape(self.model.config.to_dict())

    @property
    def training_flops(self) -> float:
        return self.budget.flops(SHARES.training)

    @property
    def is_short(self) -> bool:
        """Whether the time limit pays for less than two epochs through all layers."""
        return 2 * self.workload.tokens * self.flops.in_blocks() > self.training_flops

    @property
    def labels_single_texts(self) -> bool:
        tuning = self.model.tuning
        return bool(tuning and tuning.labels and not tuning.is_pair)

    @property
    def trains_only_the_top(self) -> bool:
        """Whether a large encoder labels texts, and tuning half of its stored layers would reach few of the texts."""
        layers = (self.model.stored_layers or len(self.flops.blocks)) // 2
        is_large = self.model.config.hidden_size >= LARGE_WIDTH
        needed = min(self.workload.tokens, _MAX_TOP_TOKENS) * self.flops.blocks[0] * layers * (1 + FORWARD_SHARE)
        return self.labels_single_texts and is_large and not self.model.uses_lora and needed > self.training_flops


class Rule(NamedTuple):
    name: str
    choose: Callable[[Case], Options]
    reason: str
    before_tokenizing: bool = False  # whether it shapes the model or the inputs, and so must go by a guess of the work


@dataclass(frozen=True)
class Plan:
    choices: tuple[tuple[Rule, Options], ...]  # what each rule chose of the options that were still open

    @property
    def options(self) -> Options:
        return {name: value for _, chosen in self.choices for name, value in chosen.items()}

    def explain(self) -> list[str]:
        """Return a line for each rule that chose something: its flags, and its reason."""
        return [f"{' '.join(starmap(_flag, chosen.items()))}: {rule.reason}" for rule, chosen in self.choices]


def _flag(name: str, value: Any) -> str:
    text = ",".join(f"{key}={one}" for key, one in value.items()) if isinstance(value, dict) else value
    return f"--{name} {text}"


def make_plan(model: ModelFacts, workload: Workload, budget: Budget, given: Mapping[str, Any]) -> Plan:
    """Apply the rules in order. None overrides the user or a rule before it, and none reads the clock.

    A run calls this twice: with a guess of the workload before the model is built, and with the count of its tokens.
    A resumed run keeps the plan that its checkpoint holds, in which an option that is not set is a choice too.
    """
    options = dict(given)
    choices = []
    for rule in RULES[-1:] if model.is_resumed else RULES:
        if rule.before_tokenizing == workload.is_guess:
            wanted = rule.choose(Case(model, workload, budget, options))
            if chosen := {name: value for name, value in wanted.items() if name not in options}:
                choices.append((rule, chosen))
                options = options | chosen
    return Plan(tuple(choices))


def affordable_layers(layer: TokenFlops, depth: int, workload: Workload, budget: Budget, is_frozen: bool) -> int:
    """Return how many of an encoder's `depth` layers the budget pays for. `layer` has the FLOPs of one of them."""
    flops = budget.flops(SHARES.training) / layer.in_blocks()
    if is_frozen:
        return int(min(depth, _ENCODING_SHARE * flops / (FORWARD_SHARE * workload.tokens)))
    tokens = min(3 * (workload.shortened_tokens or workload.tokens), _MIN_TUNING_TOKENS)
    with_half_frozen = {kept: kept - (1 - FORWARD_SHARE) * (kept // 2) for kept in range(_MIN_LAYERS + 1, depth + 1)}
    return max((kept for kept, cost in with_half_frozen.items() if tokens * cost <= flops), default=0)


def enough_for_a_head(workload: Workload, tuning: Tuning) -> Workload:
    """Return the part of the work that a frozen encoder must do. Beyond it, layers gain more than examples."""
    share = min(1, max(_MIN_HEAD_EXAMPLES, _HEAD_EXAMPLES_PER_LABEL * tuning.labels) / workload.examples)
    return replace(workload, tokens=round(share * workload.tokens))


def _continued_method(case: Case) -> Options:
    if not case.model.has_fitted_head:
        return {}
    has_time = FORWARD_SHARE * case.workload.tokens * case.flops.in_blocks() <= case.training_flops
    can_stay_frozen = has_time and case.workload.is_in_memory and not case.options.keys() & NEED_STEPS
    return {"method": FROZEN if can_stay_frozen else HEAD_FIRST}


def _lengths(case: Case) -> Options:
    tuning = _tuning_if_cuttable(case)
    if tuning is None or "max_seq_length" in case.options:
        return {}
    if case.labels_single_texts:  # a crop shortens only the training steps, and leaves the n-gram part its texts
        if case.options.get("method") == FROZEN:
            return {}
        epoch_flops = case.workload.tokens * case.flops.in_blocks(len(case.flops.blocks) // 2)
        return {"crop_length": SHORTEST_CROP if epoch_flops > case.training_flops else _SHORT_LENGTH}
    lengths = {"max_seq_length": _SHORT_LENGTH} if tuning.labels else dict(tuning.time_limited)
    has_room = lengths.get("max_seq_length", 0) <= case.model.config.max_position_embeddings
    return lengths if has_room else {}


def _kept_layers(case: Case) -> Options:
    tuning = _tuning_if_cuttable(case)
    if tuning is None or "frozen_layers" in case.options:  # the user chose those for the whole model
        return {}
    depth = len(case.flops.blocks)
    layer = replace(case.flops, blocks=case.flops.blocks[:1])
    is_frozen = case.options.get("method") == FROZEN
    workload = enough_for_a_head(case.workload, tuning) if is_frozen else case.workload
    kept = max(_MIN_LAYERS, affordable_layers(layer, depth, workload, case.budget, is_frozen))
    epoch_flops = (case.workload.shortened_tokens or 0) * kept * layer.in_blocks()
    if case.trains_only_the_top and not is_frozen:
        frozen = (case.training_flops / (_MIN_TOP_TOKENS * layer.in_blocks()) - _TOP_LAYERS) / FORWARD_SHARE
        kept = max(_MIN_LAYERS, min(_TOP_LAYERS + int(frozen), _LABELLING_DEPTH * depth // 12))
    elif case.model.config.hidden_size >= LARGE_WIDTH and not is_frozen and epoch_flops > case.training_flops:
        kept = min(kept, tuning.enough_layers * depth // 12)
    return {"keep_layers": kept} if _MIN_LAYERS <= kept < depth else {}


def _pooling(case: Case) -> Options:
    is_tuned_briefly = _tuning_if_cuttable(case) and case.trains_only_the_top and case.options.get("method") != FROZEN
    return {"config_overrides": {"classifier_pooling": "mean"}} if is_tuned_briefly else {}


def _tuning_if_cuttable(case: Case) -> Tuning | None:
    """Return the task's data for cutting the encoder and its inputs, if time is short and the model may be cut."""
    return case.model.tuning if case.is_short and not case.model.stays_whole else None


def _frozen_layers(case: Case) -> Options:
    """Freeze the kept layers of the stored model's lower half, but leave three to train, or half of very few.

    A classifier that has time for few texts freezes more.
    """
    config = case.model.config
    if not case.model.may_freeze or "frozen_layers" in case.options or case.options.get("method") == FROZEN:
        return {}
    kept = config.num_hidden_layers
    stored = case.model.stored_layers or kept
    if case.is_short:
        lower_half = max(kept // 2, min(stored // 2, kept - _MIN_LAYERS))
        frozen = {"frozen_layers": max(lower_half, kept - _TOP_LAYERS) if case.trains_only_the_top else lower_half}
        has_own_dropout = any(name.endswith("dropout") for name in case.options.get("config_overrides", ()))
        return frozen if has_own_dropout else frozen | {"skip_dropout": True}
    block_weights = stored * case.flops.blocks[0] / FLOPS_PER_WEIGHT
    is_mostly_vocabulary = config.vocab_size * config.hidden_size > block_weights
    saves_time = case.budget.is_limited and is_mostly_vocabulary and kept > 1 and not case.model.uses_lora
    return {"frozen_layers": 1} if saves_time else {}


def _validation_examples(case: Case) -> Options:
    total = case.workload.validation_examples
    flops = case.model.scoring_passes * case.workload.validation_tokens * FORWARD_SHARE * case.flops.in_blocks()
    affordable = max(_MIN_VALIDATION_EXAMPLES, total * min(1, case.budget.flops(SHARES.scoring) / max(1, flops)))
    return {"max_eval_samples": int(affordable)} if affordable < total else {}


def _batch_and_rate(case: Case) -> Options:
    workload = case.workload
    scored_share = min(1, (case.options.get("max_eval_samples") or math.inf) / max(1, workload.validation_examples))
    options = make_group(OptimizationOptions, case.options)
    validation_tokens = int(scored_share * workload.validation_tokens)
    return choose_hyperparameters(options, case.model, workload.within(case.budget), validation_tokens).to_options()


RULES = (
    Rule("method", _continued_method, "a frozen classifier stays frozen if the run can read every row.", True),
    Rule("lengths", _lengths, "time is short, and more examples teach more than longer ones.", True),
    Rule("kept layers", _kept_layers, "time is too short for all layers to see enough examples.", True),
    Rule("pooling", _pooling, "a head on the mean of the tokens needs fewer steps than one on [CLS].", True),
    Rule("frozen layers", _frozen_layers, "the time that this saves goes into more examples."),
    Rule("validation examples", _validation_examples, "scoring all would take too much of the time. For all, pass 0."),
    Rule("batch and rate", _batch_and_rate, "they follow from the recipe and from the steps that the run will take."),
)
