"""The speed of a training step, over that of the last release. Two runs take turns, a few steps at a time."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import corpora
from harness import ROOT, Figures, Places, main, spread
from trials import RELEASE, unpack_commit

FAMILIES = {"bert": corpora.zhwiki, "gpt": corpora.wikitext2, "seq2seq": corpora.multi30k}
TURNS = 40
STEPS_IN_A_TURN = 3
OPTIONS = {"preset": "tiny", "precision": "fp32", "batch_tokens": 1024, "max_steps": 1000, "eval_steps": 1000}
# After each turn the run prints the turn's seconds, and waits for a line. It ends when its input is closed.
RUN = f"""
import json, os, sys, time, tercet

class Turns(tercet.Callback):
    began = 0.0

    def on_step_end(self, trainer, step):
        if step.number % {STEPS_IN_A_TURN} == 0:
            seconds = time.perf_counter() - self.began
            time.sleep(0.05)  # until the threads have stopped spinning
            print(seconds, flush=True)
            if not sys.stdin.readline():
                os._exit(0)
            self.began = time.perf_counter()

tercet.train(sys.argv[1], callbacks=[Turns()], overwrite_output_dir=True, **json.loads(sys.argv[2]))
"""


def steps(family: str, places: Places) -> Figures:
    packages = ROOT.resolve(), unpack_commit(RELEASE, places.model.with_name("release")).resolve()
    options = FAMILIES[family](places).options | OPTIONS
    with ExitStack() as stack:
        runs = []
        for side, package in enumerate(packages):
            given = json.dumps(options | {"output_dir": places.model / str(side)}, default=str)
            command = [sys.executable, "-P", "-c", RUN, family, given]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            run = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(package)}, **pipes)
            runs.append(stack.enter_context(run))
            run.stdout.readline()  # the first turn includes the set-up
        turns = [[_take_turn(run) for run in runs] for _ in range(TURNS)]
    figures = spread([before / now for now, before in turns])
    return figures | {"met": figures["median"] >= 0.95}


def _take_turn(run: subprocess.Popen[str]) -> float:
    print(file=run.stdin, flush=True)
    return float(run.stdout.readline())


if __name__ == "__main__":
    main(__doc__, {family: partial(steps, family) for family in FAMILIES})
