"""Several runs in one launch, which spares each the time that the libraries take to load: many_runs.py RUNS.json

Each process notes how many bytes of weights, gradients and moments it held at the last step.
"""

import json
import os
import sys
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

import tercet
from tercet.training.muon import local

held = {}


def measure(optimizer, *arguments):
    """AdamW steps first. Several gradients can lie in one buffer."""
    if type(optimizer).__name__ == "AdamW":
        held.clear()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    tensors = [tensor for weight in weights for tensor in (weight, weight.grad, *optimizer.state[weight].values())]
    storages = [local(tensor).untyped_storage() for tensor in tensors if tensor is not None]
    held.update({storage.data_ptr(): storage.nbytes() for storage in storages})


if __name__ == "__main__":
    register_optimizer_step_post_hook(measure)
    for task, options in json.loads(Path(sys.argv[1]).read_text()):
        tercet.train(task, **options)
        Path(f"{options['output_dir']}.held-{os.environ['RANK']}").write_text(str(sum(held.values())))
