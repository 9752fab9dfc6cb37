"""Which runs get the kernels and compilation, and the ingredients of `fast` that save steps."""

import os

import numpy as np
import pytest
import torch
from accelerate import PartialState
from every_task import KINDS, TEXTS
from helpers import SMALL, close, needs_kernels, prepared_run, run_python
from safetensors.torch import load_file

import tercet
from tercet.configuration.family_configs import preset_fields
from tercet.data.corpus.corpus import DataPosition
from tercet.kernels import apply
from tercet.options.groups import OptimizationOptions, RuntimeOptions
from tercet.tasks.batches import validation_batches
from tercet.training.dataloader import iterate_batches
from tercet.training.setup import speedups
from tercet.training.setup.choose_model import fast_architecture
from tercet.training.setup.hyperparameters import ModelFacts, choose_hyperparameters
from tercet.training.setup.workload import Workload


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"recipe": "paper"}, False),
        ({"recipe": "paper", "fused_kernels": True}, True),
        ({"fused_kernels": False}, False),
        ({"torch_compile": True}, False),
    ],
)
@needs_kernels
@torch.compiler.set_stance("default", force_backend="eager")
def test_which_runs_get_the_kernels(files, options, expected):
    run = prepared_run("gpt", train_file=files.text, config_overrides=SMALL, max_steps=1, **options).run
    assert run.to_options()["fused_kernels"] is expected


@needs_kernels
def test_a_machine_without_a_compiler_learns_the_same(files, tmp_path, monkeypatch):
    def train(name):
        options = {"config_overrides": f"{SMALL},dropout=0", "max_steps": 5, "precision": "fp32", "fused_kernels": True}
        tercet.train("gpt", train_file=files.text, output_dir=tmp_path / name, **options)
        return load_file(tmp_path / name / "model.safetensors"), (tmp_path / name / "run.yaml").read_text()

    fused, fused_options = train("fused")
    monkeypatch.setattr(apply, "load_library", lambda: None)
    plain, plain_options = train("plain")
    assert "fused_kernels: true" in fused_options and "fused_kernels: false" in plain_options
    close(fused, plain, 1e-3)


@pytest.mark.parametrize(
    ("device", "flops", "obstacle", "expected"),
    [("cuda", 1e18, None, True), ("cuda", 1e15, None, False), ("cuda", 1e18, "old", False), ("cpu", 1e18, None, False)],
)
def test_only_a_long_run_on_a_gpu_is_compiled_unasked(device, flops, obstacle, expected, monkeypatch):
    PartialState()
    monkeypatch.setattr(speedups, "_why_compiling_fails", lambda device: obstacle)
    chosen = speedups.choose_speedups(RuntimeOptions(fused_kernels=False), torch.device(device), "fast", flops, False)
    assert chosen.torch_compile is expected


@pytest.mark.slow
def test_a_machine_that_cannot_compile_trains_without_it(files, tmp_path):
    options = "--config_overrides", SMALL, "--max_steps", "2", "--torch_compile"
    lacking = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    command = "-m", "tercet", "train", "gpt", "--train_file", files.text, "--output_dir", tmp_path / "model"
    assert "cannot compile the blocks" in run_python(*command, *options, env=lacking).stderr
    assert "torch_compile: false" in (tmp_path / "model/run.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "depth"), [("gpt", "num_hidden_layers=12"), ("seq2seq", "encoder_layers=6,decoder_layers=6")]
)
def test_compiled_graphs_run_every_block_of_a_training_step_and_nothing_else(task, depth, tmp_path):
    runs, runs_until = [], []

    def backend(graph, inputs):
        return lambda *values: runs.append(torch.is_grad_enabled()) or graph(*values)

    class Counting(tercet.Callback):
        def on_step_end(self, trainer, step):
            runs_until.append(len(runs))

    rows = [KINDS["translation" if task == "seq2seq" else "text-generation"][1](text) for text in TEXTS]
    options = {"config_overrides": f"hidden_size=16,num_attention_heads=2,{depth}", "max_seq_length": 32}
    options |= {"max_steps": 3, "eval_steps": 1, "torch_compile": True, "callbacks": [Counting()]}
    torch.compiler.reset()
    with torch.compiler.set_stance("default", force_backend=backend):
        tercet.train(task, train_file=rows, output_dir=tmp_path, **options)
    assert min(np.diff(runs_until)) >= 12 and all(runs)


@pytest.mark.parametrize(("family", "offsets"), [("bert", [-1, 1, -2, 2]), ("gpt", [-1, -2, -3, -4])])
def test_each_head_starts_on_its_neighbour_and_a_loaded_bias_stays(family, offsets, tmp_path):
    kind = {"bert": tercet.TercetBertModel, "gpt": tercet.TercetGPTModel}[family]
    config = kind.config_class.from_preset("tiny", position_encoding="rotary", neighbour_init=True, vocab_size=50)
    model = kind(config).eval()
    weights = model(torch.randint(50, (8, 40)), output_attentions=True).attentions[-1].mean(0)[:, 20]
    assert (weights.argmax(-1) - 20).tolist() == offsets
    assert weights.amax(-1).min() > 0.4
    torch.nn.init.ones_(model.layers[0].self_attn.q_proj.bias)
    model.save_pretrained(tmp_path)
    close(kind.from_pretrained(tmp_path).state_dict(), model.state_dict(), 0)


@pytest.mark.parametrize(("options", "rate"), [({}, 0.3), ({"recipe": "paper"}, 0.15), ({"mlm_probability": 0.5}, 0.5)])
def test_the_masking_rate_of_training_leaves_that_of_validation(files, options, rate):
    data = {"train_file": files.text, "validation_file": files.text}
    run = prepared_run("bert", **data, config_overrides=SMALL, max_steps=1, batch_tokens=4096, **options)
    batches = iterate_batches(run.corpus, run.processor, run.run.hyper, run.strategy.shard, DataPosition())
    validation = next(validation_batches(run.evaluator.processor, run.strategy.model, run.corpus.validation_table))[1]
    tokenizer = run.processor.tokenizer
    frame = [tokenizer.pad_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id]
    for batch, expected in ((next(batches).micro_batches[0], rate), (validation, 0.15)):
        share = (batch["labels"] != -100).sum() / np.isin(batch["input_ids"], frame, invert=True).sum()
        assert share == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("epochs", "dropout", "decay"), [(3, 0, 0.1), (9, 0.1, 0.18), (38, 0.2, 0.27)])
def test_a_translator_is_regularized_more_the_more_often_its_data_repeats(epochs, dropout, decay):
    """At the size of Multi30k. A decay of 1 / (rate · steps) forgets an update within those steps: three epochs."""
    options, work = OptimizationOptions(num_train_epochs=epochs), Workload(530_000, 29_000, None)
    fields = fast_architecture("seq2seq", preset_fields("seq2seq", "tiny"), options, work)
    model = ModelFacts(tercet.TercetSeq2SeqConfig.from_preset("tiny", **fields), "fast", 40)
    assert (fields["dropout"], choose_hyperparameters(options, model, work, 1000).weight_decay) == (dropout, decay)
