"""The commands. Their modules import the libraries only when they run, so that options are read at once."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from ..configuration.plugins import run_part_file
from ..errors import TercetError
from ..utils.logging import logger
from . import (
    cache,
    compare,
    convert,
    data,
    demo,
    evaluate,
    fill_mask,
    generate,
    inspect,
    plan,
    predict,
    push,
    tokenizer,
    train,
    translate,
)
from .parser import Parser

COMMANDS = (
    *(demo, data, train, tokenizer, translate, generate, fill_mask, predict, evaluate),
    *(inspect, compare, plan, convert, push, cache),
)


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    parser = Parser(prog="tercet", description="Train and use a translator, a BERT or a GPT on your own text.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        if arguments and arguments[0] == name:  # only a command's own parser lets a prompt follow the flags
            return vars(command.parse_command(arguments[1:]))
    return vars(parser.parse_args(arguments))


def main(arguments: Sequence[str] | None = None) -> None:
    execute(parse(sys.argv[1:] if arguments is None else arguments))


def execute(options: dict[str, Any]) -> None:
    import transformers

    transformers.logging.disable_progress_bar()
    if hasattr(sys.stdout, "reconfigure"):  # results are UTF-8, like the input, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *place, **more: logger.info(f"Warning: {message}")
            for path in options.pop("part_files", None) or ():
                run_part_file(path)
            options.pop("run")(**options)
    except TercetError as error:
        print(f"tercet: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
