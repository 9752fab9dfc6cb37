"""Trains with each copy of the package in a folder, by default and without kernels: edited_runs.py FOLDER TEXT

The libraries are loaded once. Each copy is then imported in a forked process of its own.
"""

import json
import multiprocessing
import sys
from contextlib import redirect_stderr
from pathlib import Path

import accelerate  # noqa: F401
import torch._dynamo  # noqa: F401
from transformers import GenerationMixin, Pipeline, PreTrainedModel  # noqa: F401


def train(copy, text):
    sys.path.insert(0, str(copy))
    import tercet

    assert Path(tercet.__file__).is_relative_to(copy)
    options = json.loads((copy / "options.json").read_text())
    for name, kernels in (("default", {}), ("plain", {"fused_kernels": False})):
        with (copy / f"{name}.log").open("w") as log, redirect_stderr(log):
            tercet.train("gpt", train_file=text, output_dir=copy / name, **options, **kernels)


if __name__ == "__main__":
    for copy in sorted(Path(sys.argv[1]).iterdir()):
        process = multiprocessing.get_context("fork").Process(target=train, args=(copy, sys.argv[2]))
        process.start()
        process.join()
