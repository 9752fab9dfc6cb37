"""Several runs in one launch, which spares each the time that the libraries take to load: many_runs.py RUNS.json

Beside each run's folder, each process notes what it held and how often it exchanged gradients.
"""

import json
import os
import sys
import weakref
from pathlib import Path

from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_post_hook

import tercet
from tercet.distributed.collectives import local_shard
from tercet.modeling.attention.multi_head import MultiHeadAttention
from tercet.modeling.backbone import weight_init

held, noted, started = {}, {}, []
attend = MultiHeadAttention.attend


def after_a_step(optimizer, *arguments):
    """The bytes of weights, gradients and moments. AdamW steps first. Several gradients can lie in one buffer."""
    if type(optimizer).__name__ == "AdamW":
        held.clear()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    tensors = [tensor for weight in weights for tensor in (weight, weight.grad, *optimizer.state[weight].values())]
    storages = [local_shard(tensor).untyped_storage() for tensor in tensors if tensor is not None]
    held.update({storage.data_ptr(): storage.nbytes() for storage in storages})
    noted["held"] = sum(held.values())


def before_a_pass(module, inputs):
    if isinstance(module, DistributedDataParallel):
        noted["passes"] += 1
        noted["syncs"] += module.require_backward_grad_sync


def put(tensor, values, put=weight_init._set_values):
    """The most elements of whole, new weights that are alive at one time, before the first step."""
    put(tensor, values)
    if "held" not in noted and values.isnan().any():
        started.append((weakref.ref(tensor), tensor.numel()))
        noted["whole"] = max(noted["whole"], sum(size for alive, size in started if alive() is not None))


def edited_in_layer_2(self, query, *others):
    """An edit that only the last pipeline stage can see."""
    return attend(self, query * (1.5 if self.layer_idx == 2 else 1), *others)


if __name__ == "__main__":
    register_optimizer_step_post_hook(after_a_step)
    register_module_forward_pre_hook(before_a_pass)
    weight_init._set_values = put
    for task, options in json.loads(Path(sys.argv[1]).read_text()):
        noted, started = {"passes": 0, "syncs": 0, "whole": 0}, []
        MultiHeadAttention.attend = edited_in_layer_2 if options.pop("edited", False) else attend
        tercet.train(task, **options)
        Path(f"{options['output_dir']}.{os.environ['RANK']}.json").write_text(json.dumps(noted))
