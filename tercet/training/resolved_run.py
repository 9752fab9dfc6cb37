"""A run with every option chosen, and all that is built before its first step."""

from dataclasses import dataclass, replace
from typing import Any

from ..configuration.heads import BASE, CAUSAL_LM, SEQ2SEQ_LM, SEQUENCE_CLASSIFICATION, head_of
from ..data.corpus.corpus import Corpus
from ..data.corpus.scan import CorpusScan
from ..distributed.ddp import StrategySettings
from ..distributed.launch import Machine
from ..distributed.strategy import Strategy
from ..options.fields import OnResume, rules_of
from ..tasks.base import Fitted, Processor, Task
from ..tasks.registry import ALL_OPTIONS
from ..utils.logging import logger
from .setup.hyperparameters import Hyperparameters, ModelFacts
from .setup.model import ModelSpec
from .setup.request import RunRequest
from .setup.workload import Workload

_MAX_FINE_TUNING_EPOCHS = 3.0  # in a run without a limit


@dataclass(frozen=True)
class ResolvedRun:
    request: RunRequest
    task: Task[Any]
    spec: ModelSpec
    hyper: Hyperparameters
    machine: Machine

    @property
    def is_hurried(self) -> bool:
        return is_hurried(self.request, self.spec)

    def to_options(self) -> dict[str, Any]:
        """Return the flat options that repeat the run, as run.yaml and the checkpoints hold them."""
        chosen = (
            vars(self.task.options) | vars(self.spec.options) | self.hyper.to_options() | vars(self.machine.runtime)
        )
        if not may_freeze_layers(self.request, self.spec):
            chosen["frozen_layers"] = self.request.optimization.frozen_layers
            chosen["skip_dropout"] = self.request.optimization.skip_dropout
        if "sampled_softmax" not in self.request.task_spec.extra_options:
            chosen["sampled_softmax"] = None
        values = {**self.request.values, **chosen}
        return {
            name: _recordable(values.get(name, option.default), rules_of(option).is_data)
            for name, option in ALL_OPTIONS.items()
            if rules_of(option).on_resume is not OnResume.NOT_RECORDED
        }

    def strategy_settings(self) -> StrategySettings:
        return StrategySettings(
            seed=self.hyper.seed,
            max_grad_norm=self.hyper.max_grad_norm,
            label_smoothing=self.hyper.label_smoothing_factor,
            batch_tokens=self.hyper.batch_tokens,
            max_seq_length=self.spec.max_seq_length,
            gradient_accumulation_steps=self.hyper.gradient_accumulation_steps,
            scratch_dir=self.request.output.output_dir,
            build_empty=self.spec.build_empty,
        )


@dataclass(frozen=True)
class PreparedRun:
    run: ResolvedRun
    processor: Processor[Any]
    corpus: Corpus
    strategy: Strategy  # which holds the model, or this process's part of it
    parameters: int  # of the whole model
    fitted: Fitted | None = None  # of a model that takes no steps
    download_seconds: float = 0.0  # which do not count against the time limit


def model_facts(request: RunRequest, spec: ModelSpec) -> ModelFacts:
    if not spec.start.is_pretrained:
        generates = head_of(spec.model_class) in (CAUSAL_LM, SEQ2SEQ_LM)
        return ModelFacts(spec.config, request.model.recipe, request.task_spec.max_epochs, scores_every_token=generates)
    may_freeze = may_freeze_layers(request, spec) and request.runtime.pipeline_stages == 1
    labels_whole_texts = head_of(spec.model_class) is SEQUENCE_CLASSIFICATION
    uses_lora = bool(request.model.lora_r)
    facts = ModelFacts(spec.config, "fine-tuning", _MAX_FINE_TUNING_EPOCHS, may_freeze, labels_whole_texts, uses_lora)
    return replace(facts, is_trained_embedder=_is_trained_embedder(spec))


def _is_trained_embedder(spec: ModelSpec) -> bool:
    """Return whether the run trains the vectors of a model that has learnt to embed texts, with all its layers."""
    has_pooling = bool(getattr(spec.start.config, "sentence_pooling", None))
    return has_pooling and head_of(spec.model_class) is BASE and not spec.options.keep_layers


def announce(run: ResolvedRun, scan: CorpusScan, workload: Workload, parameters: int) -> None:
    """Log the sizes of the data and the model, and the hardware."""
    accelerator = run.machine.accelerator
    if not run.spec.start.is_pretrained and "frozen_layers" in run.request.task_spec.extra_options:
        logger.info("This model starts from nothing. A pretrained one is usually far better: --model_name_or_path auto")
    data = f"{scan.examples:,} training examples of {workload.tokens:,} tokens" if scan.is_complete else "A stream"
    vocabulary = f", {run.spec.vocabulary:,} in the vocabulary" if run.spec.vocabulary else ""
    sharded = ", sharded" if run.machine.runtime.fsdp and accelerator.num_processes > 1 else ""
    logger.info(
        f"{data}, and {len(scan.validation):,} validation examples. {parameters:,} parameters{vocabulary}. "
        f"{accelerator.num_processes} × {accelerator.device.type}{sharded}, {run.machine.runtime.precision}."
    )


def is_hurried(request: RunRequest, spec: ModelSpec) -> bool:
    """Return whether a pretrained encoder is fine-tuned under a time limit. Its scoring must then be planned for."""
    return bool(request.optimization.max_minutes) and may_freeze_layers(request, spec)


def scoring_passes(spec: ModelSpec) -> int:
    """Return how many passes over the validation examples a time limit must allow for."""
    return 2 if spec.scores_start else 1


def may_freeze_layers(request: RunRequest, spec: ModelSpec) -> bool:
    return spec.start.is_pretrained and "frozen_layers" in request.task_spec.extra_options


def _recordable(value: Any, is_data: bool) -> Any:
    """Leave out data that has no path, such as a list of rows."""
    paths = value if isinstance(value, list) else [value]
    return value if not is_data or all(isinstance(path, str) for path in paths) else None
