"""The commands that train models or prepare a run. Each imports its libraries only when it runs."""

import argparse
import shlex
import textwrap
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..options.fields import fields_of, without_none
from ..options.groups import SHARED_GROUPS, TOKENIZER_COMMAND_OPTIONS
from ..options.stock_flags import STOCK_FLAGS, StockFlags, flags_of
from ..planning import FAMILIES, PLAN_OPTIONS
from ..tasks.registry import ALL_OPTIONS, DATASET_OPTIONS, READING_OPTIONS, TASKS, options_of
from ..utils.logging import is_rank_zero, logger
from .arguments import PARTS, Arguments, argument, command, flags, number, print_json, switch


def _training_flags() -> Arguments:
    """Declare every option of a run, under the title of the first group that has the option."""
    groups: dict[str | None, type] = {group.__doc__: group for group in SHARED_GROUPS}
    groups |= {f"The task {spec.name}": spec.options for spec in TASKS.values()}
    declared: Arguments = {}
    for title, group in groups.items():
        declared |= flags(*(name for name in fields_of(group) if f"--{name}" not in declared), group=title)
    return declared


@command(
    argument("task", "What the model learns.", choices=list(TASKS), metavar="TASK"),
    argument("--options", "YAML or JSON file of options, such as a run's run.yaml. Default: none.", metavar="FILE"),
    _training_flags(),
    flags(*STOCK_FLAGS, group=StockFlags.__doc__),
    usage="%(prog)s TASK --train_file FILE --output_dir FOLDER [options]",
)
def train(task: str, **options: Any) -> None:
    """Train a model on your data."""
    import psutil

    from ..training.checkpoints.manager import size_of_checkpoints
    from ..training.run import run_request
    from ..training.setup.request import parse_request
    from .do_predict import find_test_data, predict_test_data

    age = time.time() - psutil.Process().create_time()  # importing torch counts against --max_minutes too
    started = time.monotonic() - age
    request = parse_request(task, options)
    test_data = find_test_data(request) if request.values.get("do_predict") else None
    metrics = run_request(request, started=started)
    if is_rank_zero():
        if test_data is not None:
            predict_test_data(request, test_data)
        checkpoints = Path(request.output.output_dir, "checkpoints")
        if size := size_of_checkpoints(checkpoints):
            logger.info(f"{checkpoints} ({size / 1e6:,.1f} MB) is needed only to train for longer. You can delete it.")
        print_json([metrics])


def narrow_help_to_task(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Make the help of `train` show only the task that `words` name, with an example, or else list the tasks."""
    task = next((TASKS[word] for word in words if word in TASKS), None)
    stock = ", ".join(f"--{name}" for name in (flags_of(task.name) if task else STOCK_FLAGS))
    parser.epilog = textwrap.fill(f"These flags of transformers' example scripts keep their meaning: {stock}.", 100)
    hidden = {*STOCK_FLAGS, *(ALL_OPTIONS.keys() - options_of(task) if task else ())}
    for action in parser._actions:
        if action.dest in hidden:
            action.help = argparse.SUPPRESS
    if task is None:
        summaries = "".join(f"  {spec.name:10}{spec.summary}\n" for spec in TASKS.values())
        parser.description = f"{train.summary}\n\nTasks:\n{summaries}\nFor one task's options: tercet train TASK --help"
        return
    parser.usage = str(parser.usage).replace("TASK", task.name)
    parser.description = f"{task.summary}\n\nExample:\n  tercet train {task.name} {task.example}"


@command(
    flags("output_dir", output_dir="Folder for the data, the model and the report. Default: a new one under runs/."),
    flags("overwrite_output_dir", "seed"),
)
def demo(**options: Any) -> None:
    """Train a small model to read dates in Chinese, and watch it learn."""
    from ..experiments.demo import SHOWN_DATE, SPLIT_SIZES, demo
    from ..tasks.base import one_line

    def show(step: int, reading: str) -> None:
        tqdm.write(f"step {step:4}   {SHOWN_DATE} → {one_line(reading, 30)}")

    result = demo(on_reading=show, **without_none(options))
    exact_match = result["test_exact_match"]
    print(f"Exact match on {SPLIT_SIZES['test']:,} dates that it never saw in any spelling: {exact_match:.1%}")
    logger.info(f"Try it:  echo 1999/12/31 | tercet translate {shlex.quote(str(result['output_dir']))}")
    print(f"See how it learnt, in a browser: {result['report']}")


@command(
    argument("task", "The task that the data is for.", choices=list(TASKS)),
    flags("train_file", "train_target_file"),
    flags("validation_file", validation_file="Validation data, to check for overlap with --train_file. Default: none."),
    flags("validation_target_file", *DATASET_OPTIONS, *READING_OPTIONS),
    *(flags(*spec.reading_options) for spec in TASKS.values()),
)
def data(**options: Any) -> None:
    """Show what a run would read: columns, first records, labels, lengths and duplicates, as one JSON object."""
    from ..training.data_report import describe_data

    print_json([describe_data(**options)])


@command(flags(*TOKENIZER_COMMAND_OPTIONS, tokenizer_type="Kind of tokenizer to train. Default: bpe."))
def tokenizer(**options: Any) -> None:
    """Train a tokenizer without a model."""
    from ..training.tokenizer_alone import train_tokenizer

    train_tokenizer(**options)


@command(
    argument("base", "A task, a run's folder, or a file of options that names its task."),
    argument(
        "--vary",
        "An option or a config field, and its values. Repeat the flag to get every combination. "
        "Default: only the `variants` in the file of options.",
        action="append",
        default=[],
        metavar="NAME=A,B",
    ),
    number("--seeds", None, "Number of runs of each variant. Default: 3."),
    argument("--options", "YAML or JSON file of options, if BASE is a task. Default: none.", metavar="FILE"),
    _training_flags(),
    usage="%(prog)s BASE --vary NAME=A,B --output_dir FOLDER [options]",
)
def compare(**options: Any) -> None:
    """Train variants of one run with several seeds each, and write a table and their curves."""
    from ..experiments.runner import compare, format_table

    print(format_table(compare(**options)))


@command(
    argument("model", "A folder, a Hub name or a config.json. Default: the model of --preset.", nargs="?"),
    argument("--family", "Family of the model. Default: the family of --preset, or gpt.", choices=FAMILIES),
    number("--devices", 1, "Number of devices, over all machines."),
    number("--num_machines", 1, "Number of machines."),
    switch("--cpu", "Calculate for processes on a CPU. Default: for GPUs."),
    switch("--json", "Print one JSON object. Default: text.", dest="as_json"),
    flags(
        *PLAN_OPTIONS,
        preset="Size of the model: tiny, small, base, large, or a published one such as gpt2-xl. Default: tiny.",
        vocab_size="Size of the vocabulary. Default: the size in a published preset, else 32,000.",
        precision="Precision of the forward pass. Default: bf16, or fp32 with --cpu.",
    ),
    PARTS,
)
def plan(as_json: bool, **options: Any) -> None:
    """Calculate the parameters, memory and pipeline stages of a configuration, without allocating it."""
    from ..planning.plan import plan

    result = plan(**options)
    if as_json:
        print_json([result])
    else:
        _print_plan(**result)


def _print_plan(modes: dict[str, Any], even_stage_counts: list[int], **plan: Any) -> None:
    uses_lora = plan["trained_parameters"] != plan["parameters"]
    lines = [
        "{family}: {layers} layers of width {hidden_size:,}, and {vocab_size:,} tokens in the vocabulary",
        "Parameters: {parameters:,}" + (", and {trained_parameters:,} in the adapters" if uses_lora else ""),
        "FLOPs per token, forward and backward: {operations_a_token:,}",
        "A batch: {batch_tokens:,} tokens in examples of {max_seq_length:,}; {optimizer}, {precision}",
    ]
    print("\n".join(lines).format(**plan))
    if even_stage_counts:
        print(f"Stage counts that divide the depth: {', '.join(map(str, even_stage_counts))}")
    for name, mode in modes.items():
        print(f"\n{name.replace('_', ' ')}: {mode['bytes_a_device'] / 1e9:,.2f} GB per device")
        if "layers" in mode:
            runs = ", then ".join(f"{len(list(same))} × {layers}" for layers, same in groupby(mode["layers"]))
            print(f"  best split, as stages × layers: {runs}; idle {mode['idle_share']:.0%} of the time")
        print(f"  {mode['command']}")
