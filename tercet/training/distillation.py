"""Lets a teacher model label the training examples and further texts, for a smaller model to learn from."""

from itertools import zip_longest
from typing import Any

import numpy as np

from ..architectures.loading import load
from ..data.corpus.run_sources import RunSources, reading_settings
from ..data.corpus.scan import CorpusScan
from ..data.readers.inputs import read_unlabelled
from ..data.sources.resolve import find_sources
from ..distributed.launch import Machine
from ..errors import TercetError
from ..modeling.flops import FORWARD_SHARE, TokenFlops
from ..tasks.base import Processor, Task
from ..tasks.registry import task_of_model
from ..utils.hardware import autocast
from ..utils.iteration import chunks
from ..utils.logging import logger, progress_bar
from .setup.request import RunRequest
from .setup.workload import count_tokens

_TEACHING_SHARE = 0.4  # of the time limit
_REVIEWING_SHARE = 0.1  # if all texts have a label already, to which the teacher adds little
_TEXTS_AT_ONCE = 1024


def taught_records(
    request: RunRequest,
    task: Task[Any],
    student: Processor[Any],
    sources: RunSources,
    scan: CorpusScan,
    machine: Machine,
) -> tuple[list[Any], int]:
    """Return the records to train on, and how many of them the teacher was asked about.

    If the time limit does not allow it to see all, the unlabelled texts come first.
    """
    model, tokenizer = load(str(request.model.teacher))
    if getattr(task_of_model(model), "name", None) != request.task_spec.name:
        raise TercetError(f"--teacher must be a model for {request.task_spec.name}, not a {type(model).__name__}.")
    teacher = task.bind(tokenizer, model.config, model.config.input_length)
    labelled = list(scan.read_training(task, sources).records)
    unlabelled = _read_unlabelled(request, task, scan, sources, pairs=len(student.input_roles) == 2)
    order = np.random.default_rng(0).permutation(len(labelled)) if student.learns_from_scores else ()
    pupils = [(texts, None) for texts in unlabelled] + [
        (task.user_texts(labelled[row]), labelled[row]) for row in order
    ]
    if not pupils:
        raise TercetError("This task learns from a teacher only through new texts. Give --unlabelled_file.")

    count = request.model.teacher_examples or len(pupils)
    if machine.flops_budget and not request.model.teacher_examples:
        sample = scan.sample[:: 1 + len(scan.sample) // 100]
        tokens = count_tokens(teacher.encode_validation(sample).table) / len(sample)
        flops = tokens * FORWARD_SHARE * TokenFlops.of_shape(model.config.to_dict()).in_blocks()
        share = _TEACHING_SHARE if unlabelled else _REVIEWING_SHARE
        count = max(1, int(share * machine.flops_budget / flops))
    count = min(count, len(pupils))
    logger.info(f"The teacher labels {count:,} of {len(pupils):,} texts, of which {len(unlabelled):,} have no label.")
    results = []
    device = machine.accelerator.device
    with autocast(device, machine.runtime.precision), progress_bar(desc="Teaching", total=count, delay=3) as bar:
        for chunk in chunks(pupils[:count], _TEXTS_AT_ONCE):
            results += teacher.predict_texts(model.to(device), [texts for texts, _ in chunk], 16).results
            bar.update(len(chunk))
    records = [
        student.taught(texts, record, result)
        for (texts, record), result in zip_longest(pupils, results)
        if record or result
    ]
    return records if student.learns_from_scores else labelled + records, count


def _read_unlabelled(
    request: RunRequest, task: Task[Any], scan: CorpusScan, sources: RunSources, pairs: bool
) -> list[tuple[str, ...]]:
    """Return the different texts of --unlabelled_file in a fixed random order, without those of the validation data."""
    if request.data.unlabelled_file is None:
        return []
    settings = reading_settings(type(request.data)(encoding=request.data.encoding), sources.notices.columns)
    files = find_sources(request.data.unlabelled_file, settings)
    texts = dict.fromkeys(tuple(map(str.strip, row)) for file in files for row in read_unlabelled(file, pairs))
    held_out = {tuple(task.user_texts(record)) for record in scan.validation}
    kept = [row for row in texts if row and all(row) and row not in held_out]
    if overlap := len(held_out & texts.keys()):
        logger.warning(f"Skipped {overlap:,}: unlabelled texts that are validation examples.")
    return [kept[index] for index in np.random.default_rng(0).permutation(len(kept))]
