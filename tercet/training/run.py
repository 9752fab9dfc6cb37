"""One training run, from the options to the saved model: a straight line of frozen values, and then a method."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.plugins import run_part_file
from ..data.corpus.run_sources import resolve_sources
from ..distributed.launch import Machine, detect_machine, launch
from ..distributed.launcher_settings import read_launcher_options
from ..errors import TercetError
from ..options.keywords import Data, FilePath, TrainKeywords, options_among
from ..options.stock_flags import stock_batch, stock_defaults
from ..tasks.base import with_options
from ..tasks.needs import ModelNeeds
from ..tasks.registry import ALL_OPTIONS, options_of
from .budget import Budget
from .callback import Callback
from .checkpoints.manager import Checkpoint
from .failures import explain_failures
from .method import Method
from .methods.distillation import Distillation
from .methods.fitted_head import FittedHead, HeadFirst
from .methods.gradient_steps import GradientSteps
from .methods.without_encoder import WithoutEncoder
from .output import check_destinations, claim_output_dir, save_and_report
from .resolved_run import PreparedRun, plan_start, plan_training
from .setup.auto import choose_checkpoint, choose_student
from .setup.choose_model import choose_model
from .setup.corpus import detect_languages, first_records, scan_corpus, split_for_method, tokenize_corpus
from .setup.model import ModelSpec
from .setup.request import RunRequest, check_same_data, merge_resumed, parse_request
from .setup.starting_point import (
    NO_OBJECTS,
    UserObjects,
    check_pipeline_stages,
    find_earlier_model,
    find_starting_point,
    ngram_defaults,
)
from .setup.tokenizer import build_tokenizer
from .setup.workload import estimate_workload

_WIDTH_OF_A_NEW_MODEL = 384  # at which the machine is timed, since the size follows from the speed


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
    if request.values.get("do_predict"):
        raise TercetError("do_predict is for the command. Call tercet.predict or tercet.translate after tercet.train.")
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
        replicas = accelerator.num_processes // request.runtime.pipeline_stages
        request = merge_resumed(request.updated(stock_batch(request.values, replicas)), checkpoint)
        if checkpoint is None:
            request = request.updated(stock_defaults(request.values, options_of(request.task_spec)))
        check_destinations(request.output)
        machine = detect_machine(accelerator, request.runtime)
        prepared = prepare(request, machine, checkpoint, objects, started)
        trained = choose_method(prepared, callbacks).train(prepared)
        return save_and_report(trained, callbacks)


def prepare(
    request: RunRequest,
    machine: Machine,
    checkpoint: Checkpoint | None = None,
    objects: UserObjects = NO_OBJECTS,
    started: float | None = None,
) -> PreparedRun:
    """Read the data, choose all that the user left open, and build the model."""
    budget = Budget.of(request.optimization.max_minutes, started)
    seed = request.optimization.seed

    # The data
    sources = resolve_sources(request.data)
    task = request.task_spec.load().from_data(request.task, sources, request.model)
    sources, scan = scan_corpus(task, sources, request.data, machine, checkpoint)
    check_same_data(scan.digests, checkpoint)
    task = with_options(task, scan.chosen_options)
    scan = first_records(task, sources, scan, request.data.max_train_samples)
    request = request.with_defaults(scan.chosen_options | {"languages": detect_languages(task, scan)})

    # The start, and how much of it the time limit pays for
    request = choose_student(request, task.tuning(scan))
    request, budget = choose_checkpoint(request, task, scan, machine, budget)
    start = find_starting_point(request.model, task.spec, checkpoint, objects)
    if start.is_pretrained and start.family != "bert":  # T5, and many models from bf16, have values too large for fp16
        machine = detect_machine(machine.accelerator, request.runtime, may_overflow=True)
    earlier = find_earlier_model(start, request)
    request = request.with_defaults(ngram_defaults(request, start, earlier))
    budget = budget.measured(machine, start.config.hidden_size if start.config else _WIDTH_OF_A_NEW_MODEL)
    request = request.with_defaults(plan_start(request, task, scan, start, earlier, budget))
    task = with_options(task, request.values)
    if not request.data.max_train_samples:  # which the held-out examples would exceed
        scan = split_for_method(scan, task.tuning(scan), budget.is_limited)

    # The tokenizer and the model
    tokenizer, tokenizer_options = build_tokenizer(request.tokenizer, start, task, scan)
    request = request.updated(vars(tokenizer_options))
    needs = task.describe(scan.sample + scan.label_examples, earlier)
    task = replace(task, options=replace(task.options, **needs.options))
    workload = estimate_workload(task, scan, tokenizer).within(budget)
    spec = choose_model(task.spec, request.model, request.optimization, start, needs, tokenizer, workload)
    spec = _with_adapters(spec, request, machine, needs, tokenizer)
    model = spec.build(task.spec.name, sources.notices.columns, seed)  # before tokenizing, since loading may fail

    # The examples, and the rest of the plan
    processor = task.bind(spec.fit_tokenizer(tokenizer), spec.config, spec.max_seq_length)
    processor = replace(processor, eval_batch_examples=request.output.eval_batch_examples)
    corpus = tokenize_corpus(task, processor, sources, scan, request.data, seed, machine)
    spec.set_defaults(model, processor, corpus.first_table)
    run = plan_training(request, task, spec, corpus, machine, budget)
    return PreparedRun(run, needs, processor, corpus, model, spec.count_parameters(model), budget, checkpoint)


def choose_method(prepared: PreparedRun, callbacks: Sequence[Callback]) -> Method:
    """Return the method of the run. A teacher, and a head that is fitted first, each come before another method."""
    method: Method = GradientSteps(callbacks)
    if prepared.run.spec.options.keep_layers == 0:
        method = WithoutEncoder()
    elif fitter := prepared.needs.head_fitter:
        method = HeadFirst(fitter, then=method) if fitter.takes_steps else FittedHead(fitter)
    teacher = prepared.run.request.model.teacher
    return Distillation(teacher, then=method) if teacher else method


def _with_adapters(
    spec: ModelSpec, request: RunRequest, machine: Machine, needs: ModelNeeds, tokenizer: PreTrainedTokenizerBase | None
) -> ModelSpec:
    if not request.model.lora_r:
        return spec
    from .lora.model_spec import LoraSpec  # loads PEFT

    is_compiled = bool(machine.runtime.torch_compile)
    return LoraSpec.of(spec, bool(request.tokenizer.add_tokens), is_compiled, needs.untrained_tokens, tokenizer)
