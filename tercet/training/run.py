"""One run from end to end: read, tokenize, build, train, score and save."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, set_seed
from transformers import PreTrainedModel

from ..data.ids import encode_texts, token_lengths
from ..errors import TercetError, check_choice
from ..hub.importing import Source
from ..notices import notify
from . import assembly, hardware, output, recipes
from .loop import Step, train_steps
from .options import TrainingOptions
from .progress import Progress
from .schedule import Schedule
from .tasks import TASKS
from .tasks.task import Corpus, Task
from .updates import stream_updates
from .validation import Validator, Watcher


def train_task(
    name: str, options: TrainingOptions, started: float | None = None, watcher: Watcher | None = None
) -> dict[str, Any]:
    """Returns the metrics. The time limit counts from `started`, a reading of `time.monotonic`."""
    started = time.monotonic() if started is None else started
    check_choice("task", name, TASKS)
    options.check_for(name)
    output.check_output(options.output_dir, options.overwrite_output_dir)
    accelerator = _accelerator(options)
    task = TASKS[name].for_file(options, options.train_file)
    records, held_out = task.read_splits()
    operations = _affordable_operations(options, accelerator)
    model = _prepare_model(task, records, operations).to(accelerator.device)

    corpus = task.encode(records)
    lengths = token_lengths(corpus(0)).max(axis=1)
    validator = Validator(task, model, held_out, watcher)
    task.tally.report()
    if not len(lengths) or not len(token_lengths(validator.table)):
        raise TercetError(f"No {'validation' if len(lengths) else 'training'} example fits. Raise --max_seq_length.")
    task.configure(model, corpus(0))
    work = recipes.Workload(int(lengths.sum()), len(lengths), operations)
    if options.model_name_or_path and options.applies("frozen_layers", name):
        options.fill(frozen_layers=recipes.layers_to_freeze(model.config, work))
        assembly.freeze(model, options)
    recipes.fill_optimization(options, model.config, work, task.most_epochs)
    options.fill(eval_steps=_eval_steps(options, work, validator))
    notify(
        f"{len(records):,} training and {len(held_out):,} validation examples, {work.tokens:,} tokens an epoch. "
        f"{model.num_parameters():,} parameters, {len(task.tokenizer):,} in the vocabulary. "
        f"{accelerator.num_processes} × {accelerator.device.type}, {options.precision}."
    )

    if accelerator.is_main_process:
        output.write_options(name, options)
    last = _fit(task, model, corpus, validator, accelerator, started)
    metrics = {
        "train_examples": len(records),
        "validation_examples": len(held_out),
        "parameters": model.num_parameters(),
        "steps": last.number,
        "epochs": round(last.epochs, 3),
        "train_seconds": round(time.monotonic() - started, 1),
        "world_size": accelerator.num_processes,
        "pipeline_stages": 1,
        "resumed_from_step": None,
        **task.tally.counts(),
    }
    if accelerator.is_main_process:
        metrics |= _deliver(task, model, validator)
        output.write_metrics(options.output_dir, metrics)
        notify(f"The model is in {options.output_dir}")
    (metrics,) = broadcast_object_list([metrics])
    accelerator.free_memory()
    return metrics


def _accelerator(options: TrainingOptions) -> Accelerator:
    # Processes may run different numbers of passes, so a forward pass must not wait for the others.
    accelerator = Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)])
    accelerator.gradient_accumulation_steps = 1  # the loop weighs its passes itself
    asked = accelerator.mixed_precision  # by `accelerate launch`
    fast = asked == "bf16" or (asked == "no" and hardware.fast_at_bf16(accelerator.device))
    options.fill(precision="bf16" if fast else "fp32")
    if accelerator.device.type == "cpu":
        hardware.keep_freed_memory()
    return accelerator


def _prepare_model(task: Task, records: Sequence[Any], operations: float | None) -> PreTrainedModel:
    options = task.options
    source = Source.open(options.model_name_or_path) if options.model_name_or_path else None
    family = source.config.family if source else options.family or next(iter(task.model_classes))
    task.model_class(family)  # refuses another family before the tokenizer is trained
    texts = [text for record in records for text in task.texts(record)]
    task.use_tokenizer(assembly.make_tokenizer(options, family, texts))
    task_fields = task.config_fields(records)

    set_seed(options.seed)
    if source:
        model = assembly.pretrained_model(task, source, task_fields)
    else:
        work = recipes.Workload(_estimate_tokens(task, records), len(records), operations)
        model = assembly.new_model(task, family, work, task_fields)
        task.tokenizer.model_max_length = model.config.max_position_embeddings
    task.config = model.config
    set_seed(options.seed, device_specific=True)  # the same weights everywhere, but not the same dropout
    return model


def _estimate_tokens(task: Task, records: Sequence[Any]) -> int:
    """From a sample, since the model's size must be chosen before the corpus can be encoded for it."""
    sample = records[:: 1 + len(records) // 2000]
    longest = [max(task.texts(record), key=len) for record in sample]
    return max(1, len(encode_texts(task.tokenizer, longest).values) * len(records) // len(sample))


def _affordable_operations(options: TrainingOptions, accelerator: Accelerator) -> float | None:
    """The machine's speed is measured only under a time limit. Otherwise no default depends on it."""
    if not options.max_minutes:
        return None
    speed = hardware.operations_a_second(accelerator.device, options.precision)
    return broadcast_object_list([60 * options.max_minutes * speed * accelerator.num_processes])[0]


def _eval_steps(options: TrainingOptions, work: recipes.Workload, validator: Validator) -> int:
    """Seldom enough to cost about 1% of the run; but at least once an epoch where evaluations decide when it ends."""
    assert options.batch_tokens is not None
    steps = max(200, 30 * int(token_lengths(validator.table).max(axis=1).sum()) // options.batch_tokens)
    return min(steps, max(20, math.ceil(work.tokens / options.batch_tokens))) if options.patience else steps


def _fit(
    task: Task, model: PreTrainedModel, corpus: Corpus, validator: Validator, accelerator: Accelerator, started: float
) -> Step:
    """The first process evaluates, logs, and tells the others when validation has stopped improving."""
    options, seconds = task.options, None
    if options.max_minutes:
        seconds = max(1e-6, 60 * options.max_minutes - (time.monotonic() - started))
        if seconds < 1:
            notify(f"Set-up used all of --max_minutes {options.max_minutes:g}, so there is time for one step only.")
    schedule = Schedule(options, *broadcast_object_list([seconds]))
    log = Path(options.output_dir, "log.jsonl")
    progress = Progress(log, options.logging_steps, bool(options.patience)) if accelerator.is_main_process else None
    try:
        for step in train_steps(model, stream_updates(task, corpus, accelerator), schedule, options, accelerator):
            due = step.is_last or step.number % (options.eval_steps or 1) == 0
            if progress:
                progress.record(step, validator.evaluate if due else None)
            if due and options.patience:
                (without_gain,) = broadcast_object_list([validator.evaluations_without_gain])
                if without_gain >= options.patience:
                    schedule.wind_down(step.number)
    finally:
        if progress:
            progress.close()
    return step


def _deliver(task: Task, model: PreTrainedModel, validator: Validator) -> dict[str, Any]:
    """Save the best weights, and only then take the scores that are too slow to take on the way."""
    if not validator.best:
        raise TercetError("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    validator.restore_best()
    output.write_model(task.options.output_dir, model, task.tokenizer)
    with torch.no_grad():
        return validator.best | task.final_metrics(model, validator.records, validator.table, validator.best)
