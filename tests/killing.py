"""Runs a training again and again, each time killed at a random moment, until it finishes.

python killing.py TASK OPTIONS_AS_JSON KILLS. It prints how many kills there were, and how many came during a save.
Each run is a fork of this process, which spares it the seconds that the imports take.
"""

import contextlib
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import sacrebleu  # noqa: F401  (the first scores would import it)
import torch._dynamo  # noqa: F401  (the first optimizer would import it)

import tercet
import tercet.training.run


def start(task, options):
    if (child := os.fork()) == 0:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            tercet.train(task, resume_from_checkpoint="latest", **options)
        os._exit(0)
    return child


def main(task, options, wanted):
    folder, generator, kills, during_a_save = Path(options["output_dir"]), random.Random(0), 0, 0
    partial = folder / "checkpoints/.partial"

    def newest():
        return max((path.name for path in folder.glob("checkpoints/step-*")), default="")

    def wait_until(child, condition):
        while not condition():
            assert os.waitpid(child, os.WNOHANG) == (0, 0), "the run ended before it was killed"
            time.sleep(0.0005)

    for kills in range(1, wanted + 1):
        before, child = newest(), start(task, options)
        if kills % 5 != 1:  # the others come during set-up
            wait_until(child, lambda before=before: newest() > before)
        if kills % 3 == 0:
            wait_until(child, partial.exists)
        time.sleep(generator.uniform(0, 0.01 if kills % 3 == 0 else 0.08))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        during_a_save += kills % 3 == 0 and partial.exists()
    assert os.waitpid(start(task, options), 0)[1] == 0
    assert os.waitpid(start(task, options | {"output_dir": f"{folder}-unbroken", "save_steps": None}), 0)[1] == 0
    print(json.dumps({"kills": kills, "during_a_save": during_a_save}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3]))
