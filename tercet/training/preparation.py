"""Everything before the first step: read, tokenize, build, and settle the options that were left open."""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from accelerate import Accelerator
from accelerate.utils import set_seed
from transformers import PreTrainedModel

from ..architectures.stored_model import StoredModel
from ..data.batching.ragged import Table, encode_texts, token_lengths
from ..data.corpus.languages import guess_language
from ..data.sources.resolve import check_rereadable
from ..errors import TercetError
from ..hub.download import load_tokenizer
from ..utils import hardware
from ..utils.cache import cached_entry
from ..utils.logging import logger
from . import assembly, recipes, sizing
from .checkpoints.resuming import check_same_data
from .checkpoints.shelf import Checkpoint
from .corpus.blocks import Corpus, Encoded, Streamed
from .corpus.inputs import names_of, sources_of
from .corpus.keys import ids_key, survey_key
from .corpus.survey import Survey
from .options import TrainingOptions
from .parallel.launch import as_in_the_first, require_alike
from .parallel.layouts import lay_out
from .parallel.replicated import Replicated
from .tasks import task_class
from .tasks.task import Task
from .tokenizing import make_tokenizer, tokenizer_fields
from .validation import Validator, Watcher

_STREAM_TOKENS = 50_000_000


@dataclass
class Setup:
    task: Task
    layout: Replicated
    parameters: int  # of the whole model
    corpus: Corpus
    examples: int | None  # training records; None for a stream of unknown length
    digest: list[str]  # of the training and of the validation data
    validator: Validator

    @property
    def accelerator(self) -> Accelerator:
        return self.layout.accelerator

    @property
    def model(self) -> PreTrainedModel:
        """As much of it as this process holds."""
        return self.layout.model


def prepare(
    name: str,
    options: TrainingOptions,
    accelerator: Accelerator,
    watcher: Watcher | None = None,
    resumed: Checkpoint | None = None,
) -> Setup:
    _suit_the_device(options, accelerator)
    task = task_class(name).for_data(options)
    # One process of each machine fills its cache, and the others then find it there.
    in_turn = accelerator.local_main_process_first if options.cache and not options.streaming else nullcontext
    with in_turn():
        survey, digest, key = _survey(task, resumed)
    require_alike(digest, "has other data than the first one. Give each machine the same files.")
    sides = zip(*map(task.shown, survey.sample[:: 1 + len(survey.sample) // 500]), strict=False)
    options.fill(languages=list(dict.fromkeys(filter(None, map(guess_language, sides if task.reads_text else ())))))
    operations = _affordable_operations(options, accelerator)
    model = _resumed_model(task, resumed) if resumed else _new_model(task, survey, key, operations)
    hardware.return_freed_memory()
    task.config = model.config
    set_seed(options.seed, device_specific=True)  # the same weights everywhere, but not the same dropout

    with in_turn():
        corpus = Streamed(task, survey) if options.streaming else Encoded(task, survey, key and ids_key(task, key))
    lengths, held_out = token_lengths(corpus.first).max(axis=1), task.validation_table(survey.validation)
    task.total_tally().report()
    if not len(lengths) or not len(token_lengths(held_out)):
        raise TercetError(f"No {'validation' if len(lengths) else 'training'} example fits. Raise --max_seq_length.")
    if not resumed:
        task.configure(model, corpus.first)
    work = _workload(survey, int(lengths.sum(dtype="int64")), len(lengths), operations)
    if options.model_name_or_path and options.applies("frozen_layers", name):
        options.fill(frozen_layers=0 if options.pipeline_stages > 1 else sizing.layers_to_freeze(model.config, work))
        assembly.freeze(model, options)
    recipes.fill_optimization(options, model.config, work, task.most_epochs)
    options.fill(eval_steps=_eval_steps(options, work, held_out))
    parameters = model.num_parameters()
    _announce(task, survey, work.tokens, parameters, accelerator)
    layout = lay_out(model, options, accelerator)
    validator = Validator(task, layout, survey.validation, held_out, watcher)
    return Setup(task, layout, parameters, corpus, survey.examples if survey.complete else None, digest, validator)


def _announce(task: Task, survey: Survey, tokens: int, parameters: int, accelerator: Accelerator) -> None:
    size = f"{survey.examples:,} training examples of {tokens:,} tokens" if survey.complete else "A stream"
    vocabulary = f", {len(task.tokenizer):,} in the vocabulary" if task.reads_text else ""
    sharded = ", sharded" if task.options.fsdp and accelerator.num_processes > 1 else ""
    logger.info(
        f"{size}, and {len(survey.validation):,} validation examples. {parameters:,} parameters{vocabulary}. "
        f"{accelerator.num_processes} × {accelerator.device.type}{sharded}, {task.options.precision}."
    )


def _survey(task: Task, resumed: Checkpoint | None) -> tuple[Survey, list[str], Any]:
    """Also the digest of the data and, if there is to be a cache, the corpus's key. A stream is known by its head."""
    options, tally, key = task.options, task.inputs.tally, None
    if options.streaming:
        for source in sources_of(task.inputs.training):
            check_rereadable(source)
        survey = task.survey()
        parts = (survey.sample, survey.validation)
        digest = [hashlib.sha256(ascii(list(map(task.shown, records))).encode()).hexdigest() for records in parts]
    else:
        digest = task.inputs.digest()
    if resumed:
        check_same_data(digest, resumed)
    if options.cache and not options.streaming:
        key, about = survey_key(task, digest), f"a sample of {names_of(task.inputs.training)}"
        entry = cached_entry("survey", key, about, lambda folder: task.survey().save(folder / "survey.json"))
        survey = Survey.load(entry / "survey.json", task.record_type)
        tally.restore(survey.counts)
        for choice, subject in survey.said.items():
            task.inputs.notices.say(subject, choice)
        if options.next_sentence and not survey.settled["next_sentence"]:  # found under `paper`, where it is no error
            survey = task.survey()
        vars(options).update(survey.settled)
    elif not options.streaming:
        survey = task.survey()
    return survey, digest, key


def _workload(survey: Survey, tokens: int, examples: int, operations: float | None) -> sizing.Workload:
    """A stream that goes on past its head is taken for a corpus of a middling size."""
    scale = 1 if survey.complete else max(1, _STREAM_TOKENS // tokens)
    return sizing.Workload(scale * tokens, scale * examples, operations)


def _suit_the_device(options: TrainingOptions, accelerator: Accelerator) -> None:
    asked = accelerator.mixed_precision  # by `accelerate launch`
    fast = asked == "bf16" or (asked == "no" and hardware.fast_at_bf16(accelerator.device))
    options.fill(precision="bf16" if fast else "fp32")
    if accelerator.device.type == "cpu":
        hardware.keep_freed_memory()


def _new_model(task: Task, survey: Survey, key: Any, operations: float | None) -> PreTrainedModel:
    options, sample = task.options, survey.sample
    source = StoredModel.open(options.model_name_or_path) if options.model_name_or_path else None
    family = source.config.family if source else options.family or next(iter(task.model_classes))
    if not task.reads_text:
        work = _workload(survey, survey.examples, survey.examples, operations)
        return assembly.new_model(task, family, work, task.config_fields(sample))
    task.model_class(family)  # refuses another family before the tokenizer is trained
    texts = [text for record in sample for text in task.texts(record)]
    task.use_tokenizer(make_tokenizer(options, family, texts, len(sample) / survey.examples, key))
    task_fields = task.config_fields(sample + survey.witnesses)

    set_seed(options.seed)
    if source:
        return assembly.pretrained_model(task, source, task_fields)
    # The model's size must be chosen before the corpus can be encoded for it.
    few = sample[:: 1 + len(sample) // 2000]
    longest = [max(task.texts(record), key=len)[:100_000] for record in few]
    tokens = max(1, len(encode_texts(task.tokenizer, longest).values) * survey.examples // len(few))
    of_data = tokenizer_fields(task.tokenizer, family) | task_fields
    model = assembly.new_model(task, family, _workload(survey, tokens, survey.examples, operations), of_data)
    task.tokenizer.model_max_length = model.config.max_position_embeddings
    return model


def _resumed_model(task: Task, resumed: Checkpoint) -> PreTrainedModel:
    source = StoredModel.open(str(resumed.folder))
    if task.reads_text:
        task.use_tokenizer(load_tokenizer(source.name))
    return source.build(task.model_class(source.config.family))


def _affordable_operations(options: TrainingOptions, accelerator: Accelerator) -> float | None:
    """The machine's speed is measured only under a time limit. Otherwise no default depends on it."""
    if not options.max_minutes:
        return None
    speed = as_in_the_first(hardware.operations_a_second(accelerator.device, options.precision))
    return 60 * options.max_minutes * speed * accelerator.num_processes


def _eval_steps(options: TrainingOptions, work: sizing.Workload, held_out: Table) -> int:
    """Seldom enough to cost about 1% of the run; but at least once an epoch where evaluations decide when it ends."""
    assert options.batch_tokens is not None
    steps = max(200, 30 * int(token_lengths(held_out).max(axis=1).sum()) // options.batch_tokens)
    return min(steps, max(20, math.ceil(work.tokens / options.batch_tokens))) if options.patience else steps
