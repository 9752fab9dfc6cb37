"""Everything before the first step: read, tokenize, build, and settle the options that were left open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, set_seed
from transformers import PreTrainedModel

from ..data.ids import encode_texts, token_lengths
from ..data.languages import guess_language
from ..errors import TercetError
from ..hub.importing import Source
from ..notices import notify
from . import assembly, hardware, recipes
from .options import TrainingOptions
from .tasks import task_class
from .tasks.task import Corpus, Task
from .trackers import tracker_settings
from .validation import Validator, Watcher


@dataclass
class Setup:
    task: Task
    model: PreTrainedModel
    corpus: Corpus
    examples: int  # training records
    validator: Validator
    accelerator: Accelerator


def prepare(name: str, options: TrainingOptions, watcher: Watcher | None = None) -> Setup:
    accelerator = _accelerator(options)
    task = task_class(name).for_file(options, options.train_file)
    records, held_out = task.read_splits()
    sides = zip(*map(task.texts, records[:: 1 + len(records) // 500]), strict=False)
    options.fill(languages=list(dict.fromkeys(filter(None, map(guess_language, sides)))))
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
    return Setup(task, model, corpus, len(records), validator, accelerator)


def _accelerator(options: TrainingOptions) -> Accelerator:
    # Processes may run different numbers of passes, so a forward pass must not wait for the others.
    handlers = [DistributedDataParallelKwargs(broadcast_buffers=False)]
    accelerator = Accelerator(kwargs_handlers=handlers, **tracker_settings(options))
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
