"""Parses the command line and runs a command. A command imports torch only when it runs, so --help is instant."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ..configuration.plugins import run_part_file
from ..errors import TercetError
from ..storage.files import DISK_FULL, writing
from ..utils.logging import logger
from ..version import __version__
from .arguments import Parser
from .folders import cache, convert, push
from .inference import embed, evaluate, fill_mask, generate, inspect, predict, search, translate
from .training import compare, data, demo, narrow_help_to_task, plan, tokenizer, train

_IN_ORDER = (
    *(demo, data, train, tokenizer, translate, generate, fill_mask, predict, embed, search, evaluate),
    *(inspect, compare, plan, convert, push, cache),
)
COMMANDS = {command.run.__name__.replace("_", "-"): command for command in _IN_ORDER}


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the options of the command, with the command's function under `run`."""
    if hasattr(sys.stdout, "reconfigure"):  # help and results are UTF-8, like the input, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = Parser(prog="tercet", description="Train and use a translator, a BERT or a GPT on your own text.")
    parser.add_argument("--version", action="version", version=f"tercet {__version__}", help="Show the version.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        own_parser = subparsers.add_parser(name, help=command.summary)
        if arguments and arguments[0] == name:  # only the command's own parser lets a prompt follow the flags
            command.add_arguments(own_parser)
            if command is train:
                narrow_help_to_task(own_parser, arguments)
            return own_parser.parse_command(arguments[1:]) | {"run": command.run}
    return vars(parser.parse_args(arguments))


def starts_without_torch(options: dict[str, Any]) -> bool:
    """Return whether the command may not need torch at all. Another engine needs it only to convert a model."""
    return options.get("engine", "torch") != "torch" and not options.get("part_files")


def main(arguments: Sequence[str] | None = None) -> None:
    execute(parse(sys.argv[1:] if arguments is None else arguments))


def execute(options: dict[str, Any]) -> None:
    """Run a parsed command. A user's mistake ends with one line and status 2."""
    try:
        with warnings.catch_warnings(), writing("the output", only=DISK_FULL):
            if not starts_without_torch(options):
                import transformers

                transformers.logging.disable_progress_bar()
            warnings.showwarning = lambda message, *origin, **more: logger.warning(f"Warning: {message}")
            for path in options.pop("part_files", None) or ():
                run_part_file(path)
            _run(options)
            sys.stdout.flush()
    except TercetError as error:
        print(f"tercet: {error}", file=sys.stderr)
        _exit(2)
    except KeyboardInterrupt:
        _exit(130)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        _exit(141)


def _run(options: dict[str, Any]) -> None:
    """Run the command on its device, and with the model of its revision."""
    from ..architectures.model_command import at_revision
    from ..utils.devices import is_out_of_memory, using_device

    run = options.pop("run")
    if "model" in options and "revision" in options:
        options["model"] = at_revision(options["model"], options.pop("revision"))
    if "inputs" in options and not (options["inputs"] or options["dataset_name"]):
        options["inputs"] = [Path("-")]  # standard input
    try:
        with using_device(options["device"] if run is train.run else options.pop("device")):
            run(**options)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise TercetError("The memory ran out. Lower --batch_size, or try --device cpu.") from error
        raise


def _exit(status: int) -> NoReturn:
    """End with `status`. Results that cannot be written are dropped, or Python would report them as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
