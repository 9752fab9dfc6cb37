"""Rank 0 evaluates for longer than a step may take, and rank 1 later hangs in a step: slow_ranks.py TEXT FOLDER"""

import os
import sys
import time
from datetime import timedelta

import tercet
from tercet.distributed import launch

TIMEOUT_SECONDS = 10


class Slow(tercet.Callback):
    def on_evaluate(self, trainer, step, metrics):
        time.sleep(TIMEOUT_SECONDS + 3)

    def on_step_end(self, trainer, step):
        print(step.number, flush=True)
        if step.number == 5 and os.environ["RANK"] == "1":
            time.sleep(600)


if __name__ == "__main__":
    launch._TIMEOUT = timedelta(seconds=TIMEOUT_SECONDS)
    options = {"config_overrides": "hidden_size=16,num_attention_heads=2", "max_steps": 9, "eval_steps": 3}
    tercet.train("gpt", train_file=sys.argv[1], output_dir=sys.argv[2], callbacks=[Slow()], **options)
