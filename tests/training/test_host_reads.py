"""A forward and backward pass reads no value back, so that the host can run ahead of a GPU."""

from contextlib import contextmanager

import pytest
import torch
from every_task import KINDS, TEXTS
from helpers import ROOT, prepared_run
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tercet.data.corpus.corpus import DataPosition
from tercet.training.dataloader import iterate_batches

aten = torch.ops.aten
RUNS = KINDS | {
    "next sentence": ("bert", lambda text: {"text": f"{text} {text} {text}"}, {"recipe": "paper"}),
    "embed": (
        "embed",
        lambda text: {"question": text, "answer": text + " tea"},
        {"model_name_or_path": ROOT / "tests/format_1/fill-mask"},
    ),
    "forecast": ("forecast", lambda text: {"time": TEXTS.index(text), "value": len(text)}, {}),
}


class NoReads(TorchDispatchMode):
    """Refuses the operations that return a value, or whose result's size depends on values."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        is_indexing = operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
        if is_indexing:
            assert not any(index is not None and index.dtype == torch.bool for index in tree_leaves(args[1])), operation
        else:
            assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), (
                operation
            )
        return operation(*args, **kwargs or {})


@contextmanager
def no_waits():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("read", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x.nonzero()])
def test_the_check_on_a_cpu_sees_a_read(read):
    with NoReads(), pytest.raises(AssertionError):
        read(torch.ones(3))


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@pytest.mark.parametrize("name", RUNS)
def test_a_pass_reads_nothing(name, device, monkeypatch):
    task, row, options = RUNS[name]
    monkeypatch.setenv("TERCET_DEVICE", device)
    if "model_name_or_path" not in options:
        options = options | {"config_overrides": "hidden_size=16,num_attention_heads=2"}
    run = prepared_run(task, train_file=list(map(row, TEXTS)), max_steps=2, **options)
    batch = next(iterate_batches(run.corpus, run.processor, run.run.hyper, run.strategy.shard, DataPosition()))
    run.strategy.wrap()
    run.strategy.model.train()
    with NoReads() if device == "cpu" else no_waits():
        loss = run.strategy.compute_gradients(batch)
    assert loss > 0
