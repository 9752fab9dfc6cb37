"""The typed keywords of the public functions are the options of their commands."""

import argparse
import inspect
from typing import get_args, get_type_hints

import pytest

import tercet
from tercet.cli.main import COMMANDS
from tercet.options.fields import type_of
from tercet.options.keywords import TrainKeywords
from tercet.tasks.registry import ALL_OPTIONS

FUNCTIONS = {"train": "train", "plan": "plan", "data": "describe_data", "tokenizer": "train_tokenizer"}
ONLY_IN_PYTHON = {"train": {"model", "tokenizer", "callbacks", "others"}}
ONLY_IN_THE_COMMAND = {"as_json", "part_files", "device"}  # but training has the option `device`


@pytest.mark.parametrize("command", FUNCTIONS)
def test_a_function_has_a_typed_keyword_for_each_flag_and_no_other(command):
    COMMANDS[command].add_arguments(parser := argparse.ArgumentParser(add_help=False))
    flags = {action.dest for action in parser._actions}
    parameters = inspect.signature(getattr(tercet, FUNCTIONS[command])).parameters
    types = {name: parameter.annotation for name, parameter in parameters.items()}
    if command == "train":
        types |= get_type_hints(TrainKeywords)
    assert types.keys() ^ flags <= ONLY_IN_PYTHON.get(command, ONLY_IN_THE_COMMAND)
    for name in types.keys() & ALL_OPTIONS.keys():
        if (kind := type_of(ALL_OPTIONS[name])) in (bool, int, float, str):
            assert kind in (get_args(types[name]) or [types[name]]), name
