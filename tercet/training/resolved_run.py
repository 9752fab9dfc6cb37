"""A run with every option chosen, and all that is built before it trains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from transformers import PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.heads import MASKED_LM, PRETRAINING, SEQUENCE_CLASSIFICATION, TOKEN_CLASSIFICATION
from ..data.corpus.corpus import Corpus
from ..data.corpus.scan import CorpusScan
from ..distributed.ddp import StrategySettings
from ..distributed.launch import Machine
from ..distributed.strategy import Strategy, make_strategy
from ..errors import TercetError
from ..modeling.flops import TokenFlops
from ..options.fields import OnResume, make_group, rules_of
from ..options.groups import OptimizationOptions
from ..tasks.base import Evaluator, Processor, Task
from ..tasks.known_labels import knows_all
from ..tasks.needs import EarlierModel, ModelNeeds, Tuning
from ..tasks.registry import ALL_OPTIONS, Origin
from ..utils.logging import logger
from .budget import Budget
from .checkpoints.manager import Checkpoint
from .setup.counted_init import start_from_counts
from .setup.hyperparameters import Hyperparameters, ModelFacts
from .setup.model import ModelSpec, freeze_layers, turn_off_dropout
from .setup.plan import Options, make_plan
from .setup.request import RunRequest
from .setup.speedups import choose_speedups
from .setup.starting_point import StartingPoint
from .setup.workload import Workload, count_workload, guess_workload

_MAX_FINE_TUNING_EPOCHS = 3.0  # in a run without a limit


@dataclass(frozen=True)
class ResolvedRun:
    """Every option of a run. Flattened, it is run.yaml."""

    request: RunRequest
    task: Task[Any]
    spec: ModelSpec
    hyper: Hyperparameters
    machine: Machine
    workload: Workload

    def to_options(self) -> dict[str, Any]:
        """Return the flat options that repeat the run, as run.yaml and the checkpoints hold them."""
        chosen = self.hyper.to_options()
        if not (self.spec.start.is_pretrained and self.task.spec.tunes_encoder):
            del chosen["frozen_layers"], chosen["skip_dropout"]
        if not self.task.spec.scores_vocabulary:
            del chosen["sampled_softmax"], chosen["counted_init"]
        if self.hyper.batch_examples:
            chosen["batch_tokens"] = None
        chosen |= vars(self.task.options) | vars(self.spec.options) | vars(self.machine.runtime)
        values = {**self.request.values, **chosen}
        return {
            name: _recordable(values.get(name, option.default), rules_of(option).is_data)
            for name, option in ALL_OPTIONS.items()
            if rules_of(option).on_resume is not OnResume.NOT_RECORDED
        }


@dataclass(frozen=True)
class PreparedRun:
    """What a method is given."""

    run: ResolvedRun
    needs: ModelNeeds
    processor: Processor[Any]
    corpus: Corpus
    model: PreTrainedModel  # a new one gets its weights from the strategy
    parameters: int  # of the whole model
    budget: Budget
    checkpoint: Checkpoint | None  # that the run resumes from

    @cached_property
    def evaluator(self) -> Evaluator[Any]:
        return self.run.task.evaluator(self.processor)

    @cached_property
    def strategy(self) -> Strategy:
        """The model as the plan trains it, placed on the devices. Until this is read, a method may change the model."""
        run, hyper = self.run, self.run.hyper
        freeze_layers(self.model, hyper.frozen_layers, train_token_embeddings=bool(run.request.tokenizer.add_tokens))
        if hyper.skip_dropout:
            turn_off_dropout(self.model)
        if hyper.counted_init and not run.spec.start.is_checkpoint:
            start_from_counts(self.model, self.corpus.first_table, hyper.seed)
        settings = StrategySettings(
            seed=hyper.seed,
            max_grad_norm=hyper.max_grad_norm,
            label_smoothing=hyper.label_smoothing_factor,
            batch_tokens=(hyper.batch_examples or 0) * run.spec.max_seq_length or hyper.batch_tokens,
            max_seq_length=run.spec.max_seq_length,
            gradient_accumulation_steps=hyper.gradient_accumulation_steps,
            scratch_dir=run.request.output.output_dir,
            build_empty=run.spec.build_empty,
        )
        return make_strategy(self.model, run.machine, settings)


def plan_start(
    request: RunRequest,
    task: Task[Any],
    scan: CorpusScan,
    start: StartingPoint,
    earlier: EarlierModel | None,
    budget: Budget,
) -> Options:
    """Return what the plan chooses before a pretrained encoder is built: the method, the lengths and the layers."""
    tuning = task.tuning(scan)
    if tuning is None or start.config is None:
        return {}
    facts = _model_facts(request, start, start.config, tuning)
    facts = replace(facts, has_fitted_head=bool(tuning.labels and earlier and earlier.has_fitted_head))
    plan = make_plan(facts, guess_workload(task, scan, tuning), budget, request.values)
    for line in plan.explain():
        logger.info(line)
    return plan.options


def plan_training(
    request: RunRequest, task: Task[Any], spec: ModelSpec, corpus: Corpus, machine: Machine, budget: Budget
) -> ResolvedRun:
    """Choose the rest, now that the tokens can be counted."""
    facts = _model_facts(request, spec.start, spec.config, task.tuning(corpus.scan))
    facts = replace(facts, scoring_passes=int(spec.scores_start) + 1 + task.evaluator.final_passes)
    workload = count_workload(corpus, machine, task.evaluator.can_sample)
    options = make_plan(facts, workload, budget, request.values).options | dict(request.values)
    hyper = Hyperparameters.from_options(options)
    if hyper.optimizer == "muon" and "learning_rate" in request.values and "optimizer" not in request.values:
        logger.warning(
            f"--learning_rate {hyper.learning_rate:g} goes to Muon, whose usual rates are 0.001 to 0.01. "
            "If the rate is meant for AdamW, add --optimizer adamw. If it is meant for Muon, add --optimizer muon."
        )
    if hyper.counted_init and spec.start.config and not spec.start.is_checkpoint:
        raise TercetError("--counted_init is for a new model, and this one has its embeddings. Leave the option out.")
    shape = spec.config.to_dict()
    flops = TokenFlops.of_shape(shape)
    if hyper.frozen_layers > len(flops.blocks):
        raise TercetError(f"--frozen_layers is {hyper.frozen_layers}, but the model has {len(flops.blocks)} layers.")
    run_flops = flops.total * workload.within(budget).tokens_seen(shape, make_group(OptimizationOptions, options))
    device = machine.accelerator.device
    runtime = choose_speedups(machine.runtime, device, request.model.recipe, run_flops, facts.uses_lora)
    request = request.updated({"max_eval_samples": options.get("max_eval_samples")})
    return ResolvedRun(request, task, spec, hyper, replace(machine, runtime=runtime), workload)


def _model_facts(request: RunRequest, start: StartingPoint, config: TercetConfig, tuning: Tuning | None) -> ModelFacts:
    task = request.task_spec
    if not start.is_pretrained or start.config is None:
        facts = ModelFacts(config, request.model.recipe, task.max_epochs, is_resumed=start.is_checkpoint)
        facts = replace(facts, may_count=task.scores_vocabulary and start.config is None)
        return replace(facts, scores_every_token=task.scores_vocabulary and start.family != "bert")
    trains_vectors = tuning is not None and tuning.checkpoints != "tuning"
    is_trained = bool(vars(start.config).get("sentence_pooling")) if trains_vectors else start.head in task.heads
    is_published_encoder = tuning is not None and not Origin.read(start.config).tercet_task
    knows_labels = is_published_encoder and knows_all(start.config, config)
    uses_lora = bool(request.model.lora_r)
    has_one_stage = request.runtime.pipeline_stages == 1
    is_plain_encoder = start.family == "bert" and start.objects.model is None and not uses_lora and has_one_stage
    is_fast = request.model.recipe == "fast" and start.config.zero_residual_init  # which only that recipe sets
    learns_labels = SEQUENCE_CLASSIFICATION in task.heads or TOKEN_CLASSIFICATION in task.heads
    return ModelFacts(
        config,
        "fine-tuning",
        _MAX_FINE_TUNING_EPOCHS,
        may_freeze=task.tunes_encoder and has_one_stage,
        labels_whole_texts=bool(tuning and tuning.labels),
        uses_lora=uses_lora,
        knows_task=is_trained and not request.model.keep_layers and (trains_vectors or knows_labels),
        suits_muon=is_fast and learns_labels and start.head in (MASKED_LM, PRETRAINING),
        tuning=tuning,
        stays_whole=is_trained or not is_plain_encoder,
        stored_layers=len(TokenFlops.of_shape(start.config.to_dict()).blocks),
        is_resumed=start.is_checkpoint,
    )


def _recordable(value: Any, is_data: bool) -> Any:
    """Leave out data that has no path, such as a list of rows."""
    paths = value if isinstance(value, list) else [value]
    return value if not is_data or all(isinstance(path, str) for path in paths) else None
