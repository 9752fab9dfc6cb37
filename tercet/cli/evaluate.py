"""Score a model on a file, and print its task's metrics as one JSON object."""

import json
from argparse import ArgumentParser
from typing import Any

from ..errors import TercetError
from .data_flags import add_dataset, chosen_data
from .parser import READING, add_model, add_training_options, given


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    files = ["validation_file", "validation_target_file", *READING, "source_lang", "target_lang"]
    add_training_options(parser, [*files, "summarization", "whole_word_mask"])
    add_dataset(parser, "--validation_file", "validation")


def run(
    model: str, validation_file: list[str] | None, validation_target_file: list[str] | None, **settings: Any
) -> None:
    from ..training.scoring import score_model

    if (data := chosen_data(validation_file, settings)) is None:
        raise TercetError("--validation_file is required, or else --dataset_name.")
    print(json.dumps(score_model(model, data, validation_target_file, **given(**settings)), ensure_ascii=False))
