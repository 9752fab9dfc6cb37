"""Lets a teacher model label the training examples and further texts, for a smaller model to learn from."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from transformers import PreTrainedModel

from ...architectures.loading import load
from ...data.corpus.interfaces import encode_validation
from ...data.corpus.run_sources import RunSources, reading_settings
from ...data.corpus.scan import CorpusScan
from ...data.corpus.tokenized import TokenizedCorpus
from ...data.readers.inputs import read_unlabelled
from ...data.sources.resolve import find_sources
from ...errors import TercetError
from ...hub.download import read_json_file
from ...tasks.base import Processor, Task
from ...tasks.needs import Metrics, Student
from ...tasks.prediction import Predictor
from ...tasks.registry import task_of_model
from ...tasks.torch_engine import TorchEngine
from ...utils.hardware import autocast
from ...utils.logging import logger, progress_bar
from ..budget import SHARES, slices_within
from ..method import Method, TrainedModel
from ..resolved_run import PreparedRun, plan_training
from ..scoring import scoring_mode, shuffled
from ..setup.request import RunRequest

_LABELLING_SHARE = 0.6 * SHARES.training  # of the time limit
_REVIEWING_SHARE = 0.15 * SHARES.training  # if all texts have a label already, to which the teacher adds little
_TEXTS_AT_ONCE = 1024


@dataclass(frozen=True)
class Distillation:
    """Replaces the training examples by those that the teacher has labelled, and then trains by `then`."""

    teacher: str
    then: Method

    def train(self, prepared: PreparedRun) -> TrainedModel:
        run, own = prepared.run, prepared.corpus
        model, tokenizer = load(self.teacher)
        if task_of_model(model) is not run.request.task_spec:
            raise TercetError(f"--teacher must be a model for {run.task.spec.name}, not a {type(model).__name__}.")
        processor = run.task.bind(tokenizer, model.config, model.config.input_length)
        model.to(run.machine.accelerator.device)
        scores = self._scores(prepared, model, processor) if run.spec.options.keep_layers == 0 else None
        records, asked = self._label(prepared, model, processor)
        del model
        corpus = TokenizedCorpus(run.task, prepared.processor, own.sources, own.scan, run.hyper.seed, records)
        spec = replace(run.spec, options=replace(run.spec.options, teacher_examples=asked))
        run = plan_training(run.request, run.task, spec, corpus, run.machine, prepared.budget)
        trained = self.then.train(replace(prepared, run=run, corpus=corpus))
        if scores and len(trained.scorer.records) == len(own.scan.validation):
            trained.scorer.best.metrics["teacher"] = scores
        return trained

    def _scores(self, prepared: PreparedRun, model: PreTrainedModel, processor: Processor[Any]) -> Metrics | None:
        """Score the teacher on the validation examples, if there is time for all.

        A teacher that was trained on the same data may have learnt those since. Its own held-out scores count then.
        """
        scan, evaluator = prepared.corpus.scan, prepared.run.task.evaluator(processor)
        records = scan.validation
        stored = read_json_file(self.teacher, "metrics.json") or {}
        has_same_data = stored.get("train_examples") in (scan.examples, scan.examples + len(records))
        if has_same_data and (scan.held_out_keys or scan.is_cross_validated):
            return {name: stored[name] for name in next(iter(stored["baselines"].values()))}
        outputs: list[Any] = []
        for part in slices_within(prepared.budget.allowance(SHARES.scoring), len(records), in_every_process=True):
            with scoring_mode(model, prepared):
                table = encode_validation(processor, records[part]).table
                outputs += list(evaluator.outputs(model, records[part], table))
        return evaluator.score(records, outputs) if len(outputs) == len(records) else None

    def _label(self, prepared: PreparedRun, model: PreTrainedModel, processor: Processor[Any]) -> tuple[list[Any], int]:
        """Return the records to train on, and how many of them the teacher was asked about.

        If the time limit does not allow the teacher to see all, the unlabelled texts come first.
        """
        request, task, machine = prepared.run.request, prepared.run.task, prepared.run.machine
        scan, sources = prepared.corpus.scan, prepared.corpus.sources
        assert task.student
        teacher = task.spec.predictor(TorchEngine(model, processor.tokenizer), processor.options)
        student: Student = task.student(prepared.processor)
        reader = task.spec.predictor(TorchEngine(prepared.model), prepared.processor.options)
        assert isinstance(teacher, Predictor) and isinstance(reader, Predictor)

        labelled = list(scan.read_training(task, sources).records)
        unlabelled = _read_unlabelled(request, task, scan, sources, pairs=reader.texts_per_input == 2)
        inputs: list[tuple[Any, Any]] = [(texts, None) for texts in unlabelled]  # with the record, if there is one
        if student.learns_from_scores:
            inputs += [(task.view(labelled[index]).texts, labelled[index]) for index in shuffled(len(labelled))]
        if not inputs:
            raise TercetError("This task learns from a teacher only through new texts. Give --unlabelled_file.")

        count = min(len(inputs), request.model.teacher_examples or len(inputs))
        share = _LABELLING_SHARE if unlabelled else _REVIEWING_SHARE
        share = SHARES.training if request.model.keep_layers == 0 and unlabelled else share  # that takes no steps
        kept_seconds = (1 - SHARES.training) * prepared.budget.seconds  # for the student, however long the set-up took
        seconds = math.inf if request.model.teacher_examples else prepared.budget.allowance(share, kept_seconds)
        results = []
        device = machine.accelerator.device
        with autocast(device, machine.runtime.precision), progress_bar(desc="Labelling", total=count, delay=3) as bar:
            for part in slices_within(seconds, count, _TEXTS_AT_ONCE, in_every_process=True):
                results += teacher.predict([texts for texts, _ in inputs[part]], 16).results
                bar.update(len(results) - bar.n)
        logger.info(
            f"The teacher labelled {len(results):,} of {len(inputs):,} texts. {len(unlabelled):,} had no label."
        )
        pairs = zip_longest(inputs, results)
        records = [student.record(texts, record, result) for (texts, record), result in pairs if record or result]
        return records if student.learns_from_scores else labelled + records, len(results)


def _read_unlabelled(
    request: RunRequest, task: Task[Any], scan: CorpusScan, sources: RunSources, pairs: bool
) -> list[tuple[str, ...]]:
    """Return the different texts of --unlabelled_file in a fixed random order, without those of the validation data."""
    if request.data.unlabelled_file is None:
        return []
    settings = reading_settings(type(request.data)(encoding=request.data.encoding), sources.notices.columns)
    files = find_sources(request.data.unlabelled_file, settings)
    texts = dict.fromkeys(tuple(map(str.strip, row)) for file in files for row in read_unlabelled(file, pairs))
    held_out = {tuple(task.view(record).texts) for record in scan.validation}
    kept = [row for row in texts if row and all(row) and row not in held_out]
    if overlap := len(held_out & texts.keys()):
        logger.warning(f"Skipped {overlap:,}: unlabelled texts that are validation examples.")
    return [kept[index] for index in shuffled(len(kept))]
