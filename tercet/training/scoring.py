"""Scores the models of a run and its baselines on the same validation examples, and remembers the best model.

Under a time limit, examples that there is no time for are left out, for the baselines too. Only rank 0 scores.
"""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from ..data.batching.ragged import TokenTable, plan_batches, token_lengths
from ..data.corpus.interfaces import encode_validation
from ..data.corpus.scan import SEEN_IN_TRAINING
from ..distributed.ddp import Tensors
from ..metrics.label_metrics import is_clear_gain
from ..modeling.backbone.block import Block
from ..tasks.base import NeedsClearGain, rank
from ..tasks.batches import VALIDATION_BATCH_TOKENS
from ..tasks.needs import Metrics, Validation
from ..utils.hardware import autocast
from ..utils.logging import logger
from .budget import SHARES, OutOfTime, slices_within, stop_after
from .resolved_run import PreparedRun

_SAMPLES = 3
_MIN_EXAMPLES = 16
_PROBE_SECONDS = 0.5  # a timing is trusted if it took this long, or had this many examples
_PROBE_EXAMPLES = 512
_CAUTION = 0.8  # of the examples that a timing says there is time for
_SECONDS_TO_FINISH = 2.0  # the verdict, the card and the exit
_SECONDS_PER_WEIGHT = 3e-8  # to write the last checkpoint and the model
_SIMPLE_MODEL_SHARE = 0.2  # at most. No other use of the time gains as much.
_BASELINE_GROWTH = 4
_MIN_BASELINE_EXAMPLES = 500


@contextmanager
def eval_mode(model: PreTrainedModel) -> Iterator[None]:
    """Use a model in the middle of a run: without dropout or gradients, and on random generators of its own.

    Nothing is compiled meanwhile. Generating would use up the eight variants of a block that torch compiles.
    """
    device = model.eval().device
    own_generators = torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)
    with torch.no_grad(), own_generators, torch.compiler.set_stance("force_eager"):
        torch.default_generator.manual_seed(0)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(0)
        yield


@contextmanager
def scoring_mode(model: PreTrainedModel, prepared: PreparedRun) -> Iterator[None]:
    """Score in fp32, as `tercet evaluate` does. Under a time limit, score in the precision of training."""
    precision = prepared.run.machine.runtime.precision
    with eval_mode(model), autocast(model.device, precision) if prepared.budget.is_limited else nullcontext():
        yield


def shuffled(count: int) -> list[int]:
    """Return the fixed random order in which examples are kept when there is no time for all."""
    return np.random.default_rng(0).permutation(count).tolist()


@dataclass
class BestModel:
    metrics: Metrics = field(default_factory=dict)  # with `best_step`; empty until a validation loss has been finite
    weights: Tensors = field(default_factory=dict)
    outputs: Any = None  # for the validation records. A checkpoint does not hold them.
    vectors: torch.Tensor | None = None  # the same
    evaluations_without_gain: int = 0


class Scorer:
    def __init__(self, prepared: PreparedRun) -> None:
        self.prepared = prepared
        self.evaluator = prepared.evaluator
        self.budget = prepared.budget
        self.saving_seconds = _SECONDS_TO_FINISH + _SECONDS_PER_WEIGHT * prepared.parameters
        self.pass_seconds = 0.0  # over the validation examples, once that has been timed
        self.best = BestModel()
        self.before: dict[str, Any] = {}  # the starting model's `loss`, `scores` and `samples`, if it can do the task
        self.start_outputs: Any = None  # for the validation records. A checkpoint does not hold them.
        self.baselines: dict[str, Sequence[Any]] = {}  # their outputs, by name
        self.baseline_examples: int | None = None  # that they learnt from, if there was no time for all
        self.simple_model: Any = None  # what the task's calibrator has prepared
        self.corpus = prepared.corpus  # with the validation examples that are scored
        self.order = shuffled(len(self.records))  # of their indices in the whole validation data
        max_examples = prepared.run.request.output.max_eval_samples
        self.can_drop = prepared.run.workload.validation_examples > 0 and max_examples != 0
        self.keep(max_examples or len(self.order))

    @property
    def records(self) -> list[Any]:
        return self.corpus.scan.validation

    @property
    def unscored_examples(self) -> int:
        """The number of the user's validation examples that are left out because they were seen, or for time."""
        scan = self.prepared.corpus.scan
        wanted = min(len(scan.validation), self.prepared.run.request.output.max_eval_samples or len(scan.validation))
        return scan.counts.skipped[SEEN_IN_TRAINING] + max(0, wanted - len(self.records))

    @property
    def seconds_left(self) -> float:
        return self.budget.allowance(kept_seconds=self.saving_seconds)

    @property
    def has_time(self) -> bool:
        """Whether there is time for what is only shown, such as samples, before the final outputs are due."""
        return self.budget.left() - self.saving_seconds > self.evaluator.final_passes * self.pass_seconds

    # Validation

    def validate(self, model: PreTrainedModel) -> Validation:
        with scoring_mode(model, self.prepared):
            return self.evaluator.validate(model, self.records, self.corpus.validation_table)

    def try_to_validate(self, model: PreTrainedModel, seconds: float) -> Validation | None:
        """Validate, or give up and return None once `seconds` have passed."""
        blocks = [module for module in model.modules() if isinstance(module, Block)]
        with suppress(OutOfTime), stop_after(seconds, [model.base_model, *blocks]):
            return self.validate(model)
        return None

    def validate_in_time(self, model: PreTrainedModel, later_passes: float) -> Validation:
        """Validate on as many examples as leave time for `later_passes` more. It ends on time even if that is few."""
        if not (self.budget.is_limited and self.can_drop):
            return self.validate(model)
        if not 0 < 4 * (1 + later_passes) * self.pass_seconds < self.seconds_left:
            self.fit_into(model, self.seconds_left, 1 + later_passes)
        if validation := self.try_to_validate(model, self.seconds_left):
            return validation
        self.keep(_MIN_EXAMPLES, model)
        return self.validate(model)

    def fit_into(self, model: PreTrainedModel, seconds: float, passes: float) -> None:
        """Time the model on a few examples, and keep only as many as it can score `passes` times in `seconds`."""
        deadline = time.monotonic() + seconds
        self.pass_seconds, timed_examples = self._time_a_pass(model)
        seconds = deadline - time.monotonic()
        # A pass that runs out of time is lost. So leave a margin, unless that costs a second pass for the best model.
        if passes * self.pass_seconds > (1 if self.best.metrics else _CAUTION) * seconds:
            passes += bool(self.best.metrics)  # the best model must then be scored again
            affordable = int(_CAUTION * len(self.order) * seconds / (passes * self.pass_seconds))
            self.keep(max(affordable, timed_examples, _MIN_EXAMPLES), model)

    def _time_a_pass(self, model: PreTrainedModel) -> tuple[float, int]:
        """Score ever more examples until that takes long enough to time. Returns a pass's seconds, and that count."""
        total = len(self.order)
        count = min(total, 2) if self.evaluator.can_sample else total
        seconds = 0.0
        for attempt in range(total + 1):
            records = self._records_at(self.order[:count])
            table = encode_validation(self.prepared.processor, records).table
            if tokens := _padded_tokens(table):
                began = time.monotonic()
                with scoring_mode(model, self.prepared):
                    self.evaluator.validate(model, records, table)
                seconds = time.monotonic() - began
                is_warm = attempt > 0 or self.pass_seconds  # the first call also loads libraries
                if is_warm and (seconds >= _PROBE_SECONDS or count >= min(total, _PROBE_EXAMPLES)):
                    break
            count = min(total, (4 if seconds < _PROBE_SECONDS / 2 else 2) * count)
        return max(1e-6, seconds * _padded_tokens(self.corpus.validation_table) / tokens), count

    def keep_only(self, indices: Sequence[int]) -> None:
        """Go on with the validation examples at these indices, because only they have been cross-validated."""
        self.baselines = {name: [outputs[index] for index in indices] for name, outputs in self.baselines.items()}
        self.corpus = copy.copy(self.corpus)
        self.corpus.scan = replace(self.corpus.scan, validation=self._records_at(indices))
        self.order = list(indices)

    def keep(self, count: int, model: PreTrainedModel | None = None) -> None:
        """Go on with only `count` of the validation examples. The best weights are scored on those, in `model`."""
        if count >= len(self.order) or not self.can_drop:
            return
        kept = self.order[:count]
        records = self._records_at(kept)
        table = encode_validation(self.prepared.processor, records).table
        if not _padded_tokens(table):
            return
        total = len(self.prepared.corpus.scan.validation)
        logger.warning(f"{count:,} of the {total:,} validation examples are scored. For all: --max_eval_samples 0")
        places = np.searchsorted(sorted(self.order), sorted(kept))
        self.baselines = {name: [outputs[place] for place in places] for name, outputs in self.baselines.items()}
        self.pass_seconds *= count / len(self.order)
        self.order = kept
        self.corpus = copy.copy(self.corpus)
        self.corpus.scan = replace(self.corpus.scan, validation=records)
        self.corpus.validation_table = table
        if model is not None:
            self.score_best_again(model)

    def _records_at(self, indices: Sequence[int]) -> list[Any]:
        return [self.prepared.corpus.scan.validation[index] for index in sorted(indices)]

    # The best model, and the start

    def consider(self, model: PreTrainedModel, step: int, validation: Validation) -> None:
        """Remember the model if it is the best so far."""
        self.best.evaluations_without_gain += 1
        to_beat = rank(self.evaluator, self.best.metrics) if self.best.metrics else -math.inf
        if rank(self.evaluator, validation.metrics) > to_beat and not self._may_be_luck(validation):
            weights = self.prepared.strategy.copy_off_device(self.prepared.run.spec.changing_weights(model))
            self.best = BestModel({"best_step": step, **validation.metrics}, weights, *validation[1:])

    def _may_be_luck(self, validation: Validation) -> bool:
        """Return whether the start is still the best model, and the task asks for a clearer gain over it."""
        if not (isinstance(self.evaluator, NeedsClearGain) and self.before and self.best.metrics["best_step"] == 0):
            return False
        return not is_clear_gain(self.evaluator.gains(self.records, validation.outputs, self.start_outputs))

    def load_best(self, model: PreTrainedModel) -> None:
        for name, weight in self.prepared.run.spec.changing_weights(model).items():
            weight.data = self.best.weights[name].to(weight.device)

    def score_best_again(self, model: PreTrainedModel) -> None:
        """Score the best weights on the present examples. The start can be compared only if it is the best model."""
        before, self.before = self.before, {}
        if not self.best.metrics:
            return
        current = {weight: weight.data for weight in self.prepared.run.spec.changing_weights(model).values()}
        self.load_best(model)
        validation = self.validate(model)
        for weight, value in current.items():
            weight.data = value
        self.best.metrics |= validation.metrics
        self.best.outputs, self.best.vectors = validation.outputs, validation.vectors
        if before and self.best.metrics["best_step"] == 0:
            self.record_start(validation, before["samples"])

    def record_start(self, validation: Validation, samples: Sequence[str] = ()) -> None:
        """Keep what the model could do before the run, so that the end of the run can say what changed."""
        scores, self.start_outputs = dict(validation.metrics), validation.outputs
        self.before = {"loss": scores.pop("loss"), "scores": scores, "samples": list(samples)}

    @property
    def sample_records(self) -> list[Any]:
        records = self.prepared.corpus.scan.validation
        return records[:: max(1, len(records) // _SAMPLES)][:_SAMPLES]

    def samples(self, model: PreTrainedModel) -> list[str]:
        """Return what the model makes of a few validation examples. Any sampling draws the same numbers each time."""
        lines = []
        for record in self.sample_records:
            if self.has_time:
                with eval_mode(model):
                    lines += [sample.line for sample in self.evaluator.samples(model, [record])]
        return lines

    # The baselines, and the final outputs

    def fit_baselines(self) -> None:
        """Fit the task's simple model, and the baselines. Under a time limit, they learn from ever more examples."""
        if calibrator := self.prepared.needs.calibrator:
            seconds = self.budget.allowance(_SIMPLE_MODEL_SHARE, self.saving_seconds)
            self.simple_model = calibrator.prepare(self.evaluator, self.corpus, seconds)
        scan = self.corpus.scan
        deadline = time.monotonic() + self.budget.allowance(SHARES.baselines)
        may_thin = self.budget.is_limited and not scan.is_cross_validated
        strides = [_BASELINE_GROWTH**power for power in (2, 1) if may_thin]
        for stride in [*(one for one in strides if len(scan.sample) >= one * _MIN_BASELINE_EXAMPLES), 1]:
            began = time.monotonic()
            sample = scan.sample[::stride]
            self.baselines = self.evaluator.baselines(replace(scan, sample=sample))
            now = time.monotonic()
            if stride > 1 and now + _BASELINE_GROWTH * (now - began) > deadline:
                self.baseline_examples = len(sample)
                return

    def final_outputs(self, model: PreTrainedModel) -> tuple[list[Any], Any]:
        """Return the records that the final model is scored on, and its outputs. These are fewer if time runs out."""
        if self.best.outputs is not None:
            return self.records, self.best.outputs
        table = self.corpus.validation_table
        if not (self.budget.is_limited and self.can_drop and self.evaluator.outputs_per_record):
            return self.records, self.evaluator.outputs(model, self.records, table)
        outputs: dict[int, Any] = {}
        for part in slices_within(self.seconds_left, len(self.order)):
            records = self._records_at(self.order[part])
            table = encode_validation(self.prepared.processor, records).table
            outputs.update(zip(sorted(self.order[part]), self.evaluator.outputs(model, records, table), strict=True))
        if len(outputs) < len(self.order):
            self.best.metrics["loss_examples"] = len(self.order)
            self.before.pop("scores", None)  # the start was scored on more examples, so it is no baseline now
            self.keep(len(outputs))
        return self._records_at(list(outputs)), [outputs[index] for index in sorted(outputs)]


def _padded_tokens(table: TokenTable) -> int:
    lengths = token_lengths(table)
    batches = plan_batches(lengths, VALIDATION_BATCH_TOKENS, tight=True) if len(lengths) else ()
    return sum(len(rows) * int(lengths[rows].max()) for rows in batches)
