"""Fits a head to the vectors of a frozen encoder: as the whole run, or before the encoder is fine-tuned."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...data.batching.ragged import token_lengths
from ...tasks.needs import HeadFitter
from ...utils.logging import is_rank_zero, logger
from ..budget import SHARES, slices_within
from ..method import Method, TrainedModel
from ..resolved_run import PreparedRun
from ..scoring import Scorer, scoring_mode, shuffled
from .announcement import record_start, with_repository

# What a head is fitted on before fine-tuning
_HEAD_TOKENS = 25_000
_MAX_HEAD_EXAMPLES = 2000
_MIN_HEAD_EXAMPLES = 5


@dataclass(frozen=True)
class FittedHead:
    """Fits the head to all examples, or to as many as the encoder reads in time. It takes no gradient steps."""

    fitter: HeadFitter

    def train(self, prepared: PreparedRun) -> TrainedModel:
        prepared = with_repository(prepared)
        scan, budget = prepared.corpus.scan, prepared.budget
        scorer = Scorer(prepared)
        if is_rank_zero():  # first, so that the encoder gets the time that is really left
            scorer.fit_baselines()
        validation = None
        if not scan.is_cross_validated:
            seconds = budget.allowance(SHARES.scoring) if scorer.can_drop else math.inf
            validation = _read(self.fitter, prepared, scan.validation, scorer.order, seconds)
            scorer.keep(len(validation[0]))
        seconds = budget.allowance(kept_seconds=SHARES.scoring * budget.seconds)
        order = shuffled(len(scan.sample))
        records, vectors = _read(self.fitter, prepared, scan.sample, order, seconds)
        if len(records) < len(scan.sample):
            logger.warning(f"There was time for {len(records):,} of {scan.examples:,} examples. Raise --max_minutes.")
            if scan.is_cross_validated:
                scorer.keep_only(sorted(order[: len(records)]))
            scorer.corpus = copy.copy(scorer.corpus)
            scorer.corpus.scan = replace(scorer.corpus.scan, examples=len(records), sample=records)
        with scoring_mode(prepared.model, prepared):
            fitted = self.fitter.fit(prepared.evaluator, prepared.model, records, vectors, validation, scan.examples)
        record_start(prepared)
        with prepared.strategy.whole_model() as model:
            if model is not None and is_rank_zero():
                scorer.consider(model, 0, fitted.validation)
        if fitted.start:
            scorer.record_start(fitted.start)
        return TrainedModel(prepared, scorer, budget.elapsed(), training_vectors=(records, vectors))


@dataclass(frozen=True)
class HeadFirst:
    """Fits the head to a few examples, so that the first steps do not disturb the encoder. Then trains by `then`."""

    fitter: HeadFitter
    then: Method

    def train(self, prepared: PreparedRun) -> TrainedModel:
        if prepared.checkpoint is None:
            scan = prepared.corpus.scan
            records = [scan.sample[index] for index in shuffled(len(scan.sample))[:_MAX_HEAD_EXAMPLES]]
            tokens = token_lengths(prepared.processor.encode(records).table)[:, 0].cumsum()
            count = min(len(records), max(_MIN_HEAD_EXAMPLES, int(tokens.searchsorted(_HEAD_TOKENS))))
            seconds = prepared.budget.allowance(SHARES.setting_up)
            records, vectors = _read(self.fitter, prepared, records, range(count), seconds)
            with scoring_mode(prepared.model, prepared):
                self.fitter.fit(prepared.evaluator, prepared.model, records, vectors, None, scan.examples)
        return self.then.train(prepared)


def _read(
    fitter: HeadFitter, prepared: PreparedRun, records: Sequence[Any], order: Sequence[int], seconds: float
) -> tuple[list[Any], torch.Tensor]:
    """Encode the records whose indices are in `order`, until time is up. Returns those records, and their vectors."""
    model = prepared.model.to(prepared.run.machine.accelerator.device)
    vectors: dict[int, torch.Tensor] = {}
    for part in slices_within(seconds, len(order), in_every_process=True):
        indices = sorted(order[part])
        with scoring_mode(model, prepared):
            own = fitter.vectors(prepared.evaluator, model, [records[index] for index in indices])
        vectors.update(zip(indices, own, strict=True))
    indices = sorted(vectors)
    return [records[index] for index in indices], torch.stack([vectors[index] for index in indices])
