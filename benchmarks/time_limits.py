"""Whether `--max_minutes 1` holds if another process starts to use every core in the middle of the run."""

import subprocess
import sys
from functools import partial

import corpora
from harness import Figures, Places, main, train

SECONDS = 60
ALLOWED_DELAY = max(15, SECONDS / 10)
# The other process has loaded torch by the time at which its work starts.
LOAD = f"""
import time
started = time.monotonic()
import torch
matrix = torch.ones(1024, 1024)
time.sleep(max(0, started + {SECONDS / 2} - time.monotonic()))
while True:
    matrix @ matrix
"""
PRETRAINED = {
    "classify": ("classify", "chnsenticorp/train.tsv.gz", {}),
    "frozen": ("classify", "banking77/train.csv.gz", {"method": "frozen"}),
    "tag": ("tag", "uner_zh/train.iob2.gz", {}),
    "qa": ("qa", "cmrc2018/trial.json.gz", {}),
    "embed": ("embed", "stsb/zh-train.csv.gz", {}),
}
FROM_SCRATCH = {"seq2seq": corpora.multi30k, "gpt": corpora.wikitext2, "bert": corpora.zhwiki}


def under_load(task: str, places: Places, options: dict[str, object]) -> Figures:
    with subprocess.Popen([sys.executable, "-c", LOAD]) as load:
        try:
            trained = train(task, places, max_minutes=SECONDS / 60, **options)
        finally:
            load.kill()
    figures = {name: trained[name] for name in ("wall_seconds", "steps", "validation_examples")}
    return figures | {"met": trained["wall_seconds"] <= SECONDS + ALLOWED_DELAY}


def pretrained(name: str, places: Places) -> Figures:
    task, file, options = PRETRAINED[name]
    return under_load(task, places, {"model_name_or_path": "auto", "train_file": places.data / file, **options})


def from_scratch(task: str, places: Places) -> Figures:
    return under_load(task, places, FROM_SCRATCH[task](places).options)


if __name__ == "__main__":
    runs = {name: partial(pretrained, name) for name in PRETRAINED}
    main(__doc__, runs | {task: partial(from_scratch, task) for task in FROM_SCRATCH})
