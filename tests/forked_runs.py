"""Trains in two processes, forked after the imports so that the libraries load only once: forked_runs.py RUNS.json"""

import json
import os
import sys
from pathlib import Path

import torch.multiprocessing
from helpers import free_port

from tercet.training.run import train


def train_all(rank, port, runs):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    for task, options in runs:
        train(task, **options)


if __name__ == "__main__":
    arguments = str(free_port()), json.loads(Path(sys.argv[1]).read_text())
    torch.multiprocessing.start_processes(train_all, arguments, nprocs=2, start_method="fork")
