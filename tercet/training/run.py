"""One training run, from the options to the saved model: a straight line of frozen values, and then the trainer."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.plugins import run_part_file
from ..data.corpus.run_sources import resolve_sources
from ..distributed.launch import Machine, detect_machine, launch
from ..distributed.launcher_settings import read_launcher_options
from ..distributed.strategy import make_strategy
from ..errors import TercetError
from ..options.keywords import Data, FilePath, TrainKeywords, options_among
from ..tasks.registry import ALL_OPTIONS
from .budget import affordable_examples, limit_validation, scoring_precision
from .callback import Callback
from .callbacks.defaults import with_default_callbacks
from .checkpoints.manager import Checkpoint
from .distillation import taught_records
from .failures import explain_failures
from .output import check_destinations, claim_output_dir, record_start, save_and_report
from .resolved_run import PreparedRun, ResolvedRun, announce, is_hurried, model_facts, scoring_passes
from .setup.choose_model import choose_model
from .setup.corpus import detect_languages, scan_corpus, tokenize_corpus
from .setup.hyperparameters import choose_hyperparameters, planned_flops
from .setup.model import freeze_layers, turn_off_dropout
from .setup.request import RunRequest, check_same_data, merge_resumed, parse_request
from .setup.starting_point import (
    NO_OBJECTS,
    UserObjects,
    check_pipeline_stages,
    choose_start,
    find_earlier_model,
    find_starting_point,
)
from .setup.tokenizer import build_tokenizer
from .setup.workload import choose_speedups, count_tokens, estimate_workload, measure_workload
from .trainer import Trainer, eval_mode


def train(
    task: str,
    *,
    train_file: Data = None,
    validation_file: Data = None,
    output_dir: FilePath | None = None,
    model_name_or_path: FilePath | None = None,
    max_minutes: float | None = None,
    max_steps: int | None = None,
    num_train_epochs: float | None = None,
    model: PreTrainedModel | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    callbacks: Sequence[Callback] = (),
    **others: Unpack[TrainKeywords],
) -> dict[str, Any]:
    """Train a model and save it, as `tercet train TASK` does.

    Args:
        task: seq2seq, bert, gpt, classify, tag, qa, embed or forecast.
        train_file: The training data: files, a DataFrame, a dataset, or a list of rows.
        validation_file: The validation data. Default: some training examples are held out.
        output_dir: The folder to write the result to. Required.
        model_name_or_path: The folder or Hub model to start from, or `auto`. Default: a new model.
        max_minutes: End the run after this many minutes.
        max_steps: End training after this many steps.
        num_train_epochs: End training after this many epochs. Without any limit, it ends when validation stalls.
        model: A model of tercet's to train, in place of `model_name_or_path` or `preset`. If it has the task's head,
            this very object is trained. Otherwise a new model starts from its weights.
        tokenizer: The tokenizer to use. Default: that of the folder which the model came from, or a new one.
        callbacks: Instances of `tercet.Callback`.
        **others: The other options of the command, such as `learning_rate` and `preset`.

    Returns:
        The metrics, as metrics.json holds them.

    Example:
        tercet.train("classify", train_file="reviews.csv", output_dir="sentiment", max_minutes=5)["accuracy"]
    """
    options = options_among(locals(), ALL_OPTIONS) | dict(others)
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise TercetError("Each of the callbacks must be an instance of a subclass of tercet.Callback.")
    request = parse_request(task, options, has_model_object=model is not None)
    return run_request(request, time.monotonic(), UserObjects(model, tokenizer), callbacks)


def run_request(
    request: RunRequest, started: float, objects: UserObjects = NO_OBJECTS, callbacks: Sequence[Callback] = ()
) -> dict[str, Any]:
    """Carry out a request. Its time limit counts from `started`, a reading of `time.monotonic`."""
    for path in request.model.parts or ():
        run_part_file(path)
    check_pipeline_stages(request)
    request = request.updated(read_launcher_options(request.values))
    with (
        explain_failures(request.output.output_dir),
        launch(request.runtime) as accelerator,
        claim_output_dir(request.output) as checkpoint,
    ):
        request = merge_resumed(request, checkpoint)
        check_destinations(request.output)
        machine = detect_machine(accelerator, request.runtime, request.optimization.max_minutes)
        prepared = record_start(prepare(request, machine, checkpoint, objects))
        trainer = Trainer(prepared, with_default_callbacks(callbacks, request.output, checkpoint), started)
        if prepared.fitted:
            trainer.accept(prepared.fitted)
        else:
            trainer.fit(resume=checkpoint)
        return save_and_report(trainer, prepared.parameters, checkpoint)


def prepare(
    request: RunRequest, machine: Machine, checkpoint: Checkpoint | None = None, objects: UserObjects = NO_OBJECTS
) -> PreparedRun:
    """Read the data, choose all that the user left open, and build the model."""
    seed = request.optimization.seed
    given = request.values
    sources = resolve_sources(request.data)
    task = request.task_spec.load().from_data(request.task, sources, request.model)
    sources, scan = scan_corpus(task, sources, request.data, machine, checkpoint)
    check_same_data(scan.digests, checkpoint)
    task = task.with_defaults(scan.chosen_options)
    request = request.with_defaults(scan.chosen_options | {"languages": detect_languages(task, scan)})

    request, download_seconds = (
        choose_start(request, task, scan, machine.flops_budget) if not checkpoint else (request, 0.0)
    )
    task = task.with_defaults(request.values)
    start = find_starting_point(request.model, task.spec, checkpoint, objects)
    if earlier := find_earlier_model(start, request):
        task = task.continuing(earlier, scan, given, machine.flops_budget or math.inf)
    scan = task.final_scan(scan)
    tokenizer, tokenizer_options = build_tokenizer(request.tokenizer, start, task, scan)
    needs = task.describe(scan.sample + scan.label_examples)
    estimate = estimate_workload(task, scan, tokenizer, machine)
    spec = choose_model(task.spec, request.model, request.optimization, start, needs, tokenizer, estimate)
    if request.model.lora_r:
        from .lora.model_spec import LoraSpec  # loads PEFT

        spec = LoraSpec.of(
            spec, bool(request.tokenizer.add_tokens), bool(machine.runtime.torch_compile), task, tokenizer
        )
    model = spec.build(task.spec.name, sources.notices.columns, seed)  # before tokenizing, since loading may fail

    processor = task.bind(spec.fit_tokenizer(tokenizer), spec.config, spec.max_seq_length)
    if machine.flops_budget and is_hurried(request, spec) and not checkpoint and not scan.is_cross_validated:
        examples = affordable_examples(processor, spec.config, scan, machine.flops_budget / scoring_passes(spec))
        request = request.with_defaults({"max_eval_samples": examples})
    scan = limit_validation(scan, request.output.max_eval_samples)
    records = None
    if request.model.teacher:
        records, examples = taught_records(request, task, processor, sources, scan, machine)
        spec = replace(spec, options=replace(spec.options, teacher_examples=examples))
    corpus = tokenize_corpus(task, processor, sources, scan, request.data, seed, machine, records)
    workload = measure_workload(corpus.first_table, scan, machine)
    validation_tokens = count_tokens(corpus.validation_table)
    hyper = choose_hyperparameters(request.optimization, model_facts(request, spec), workload, validation_tokens)
    flops = planned_flops(spec.config, hyper, workload)
    device, uses_lora = machine.accelerator.device, bool(request.model.lora_r)
    machine = replace(machine, runtime=choose_speedups(machine.runtime, device, request.model.recipe, flops, uses_lora))
    run = ResolvedRun(request.updated(vars(tokenizer_options)), task, spec, hyper, machine)  # flattened: run.yaml

    fitted = None
    if not checkpoint:
        processor.before_training(model, corpus.first_table, start.is_pretrained)
        if needs.needs_pretrained_bert:
            with eval_mode(model.to(machine.accelerator.device)), scoring_precision(machine, run.is_hurried):
                fitted = processor.fit_directly(model, scan)
    freeze_layers(model, hyper.frozen_layers, train_token_embeddings=bool(request.tokenizer.add_tokens))
    if hyper.skip_dropout:
        turn_off_dropout(model)
    parameters = spec.count_parameters(model)
    announce(run, scan, workload, parameters)
    strategy = make_strategy(model, machine, run.strategy_settings())
    return PreparedRun(run, processor, corpus, strategy, parameters, fitted, download_seconds)
