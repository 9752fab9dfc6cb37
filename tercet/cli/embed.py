"""Compute a vector for each text, and write the vectors as a NumPy array or print them as lines of JSON."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ..errors import TercetError
from .parser import add_input, add_model, input_of


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "Column of the text. Default: found in the file.")
    output_help = "The .npy file to write, with one row for each text. Default: each vector is printed as a JSON list."
    parser.add_argument("--output", metavar="FILE", help=output_help)


def run(model: str, input: list[str] | None, output: str | None, **options: Any) -> None:
    import numpy as np

    from ..inference.embed import embed
    from ..storage.files import replacing_output
    from ..utils.logging import logger

    inputs = input_of(input, options["dataset_name"])
    if output is None:
        for vector in embed(model, inputs, **options):
            print(json.dumps(None if np.isnan(vector).any() else vector.tolist()))
        return
    if Path(output).suffix.lower() != ".npy":
        raise TercetError(f"--output must end in .npy, but is {output}. Without --output, the vectors are printed.")
    with replacing_output(output) as path, path.open("wb") as file:  # first, so that a bad path fails before the work
        vectors = embed(model, inputs, **options)
        np.save(file, vectors, allow_pickle=False)
    logger.info(f"{len(vectors):,} vectors of width {vectors.shape[1]} are in {output}")
