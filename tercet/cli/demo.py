"""Train a small model to read dates in Chinese, and watch it learn."""

import shlex
from argparse import ArgumentParser
from typing import Any

from ..options.fields import without_none
from ..utils.logging import logger
from .parser import add_options


def add_arguments(parser: ArgumentParser) -> None:
    folder_help = "Folder for the data, the model and the report. Default: a new one under runs/."
    add_options(parser, ["output_dir", "overwrite_output_dir", "seed"], output_dir=folder_help)


def run(**options: Any) -> None:
    from tqdm import tqdm

    from ..experiments.demo import SHOWN_DATE, SPLIT_SIZES, demo
    from ..tasks.base import one_line

    def show(step: int, reading: str) -> None:
        tqdm.write(f"step {step:4}   {SHOWN_DATE} → {one_line(reading, 30)}")

    result = demo(on_reading=show, **without_none(options))
    exact_match = result["test_exact_match"]
    print(f"Exact match on {SPLIT_SIZES['test']:,} dates that it never saw in any spelling: {exact_match:.1%}")
    logger.info(f"Try it:  echo 1999/12/31 | tercet translate {shlex.quote(str(result['output_dir']))}")
    print(f"See how it learnt, in a browser: {result['report']}")
