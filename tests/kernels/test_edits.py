"""An edit of the model's source changes what default training learns, as it does without kernels."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, SMALL, close, needs_kernels, padded_batch, sentences, small_model, write_lines
from safetensors.torch import load_file
from transformers import AutoTokenizer

import tercet
from tercet.kernels.comparison import compared_operations
from tercet.kernels.formulas import follow_edited_formulas
from tercet.modeling.attention import attention_functions, window_attention
from tercet.modeling.attention.multi_head import MultiHeadAttention
from tercet.modeling.backbone.block import Block
from tercet.modeling.layers.dropout import Dropout
from tercet.modeling.layers.feed_forward import FeedForward
from tercet.modeling.losses import linear_cross_entropy, loss_terms
from tercet.training.optim import optimizers

pytestmark = needs_kernels

BLOCK, ATTENTION, FEED_FORWARD = "backbone/block.py", "attention/multi_head.py", "layers/feed_forward.py"
# The file, its text, and the new text. The kernels stay after an edit of a `forward`, which they do not replace.
FORWARD_EDITS = {
    "block": (BLOCK, "update = self.mlp(normed)", "update = 1.01 * self.mlp(normed)"),
    "attention": (ATTENTION, "heads, weights = self.attend(", "value *= 1.01; heads, weights = self.attend("),
    "feed-forward": (FEED_FORWARD, "self.down_proj(inner)", "self.down_proj(1.01 * inner)"),
}
OPERATION_EDITS = {
    "dropout's place": (BLOCK, "hidden + self.dropout(update)", "self.dropout(hidden + update)"),
    "attend": (ATTENTION, ".reshape(shape), weights", ".reshape(shape) * 1.01, weights"),
    "activate": (FEED_FORWARD, "inner = self.act(inner)", "inner = self.act(1.01 * inner)"),
    "norm": ("layers/norms.py", "return rms_norm(", "return 1.01 * rms_norm("),
}
OPTIONS = {"max_steps": 6, "batch_tokens": 128, "max_seq_length": 16, "precision": "fp32", "tokenizer_type": "char"}


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """The kernels draw other dropout masks. So a run has dropout only if it is expected to drop the kernels."""
    folder = tmp_path_factory.mktemp("copies")
    for name, edit in (FORWARD_EDITS | OPERATION_EDITS | {"unedited": None, "unedited with dropout": None}).items():
        shutil.copytree(ROOT / "tercet", folder / name / "tercet")
        dropout = 0.1 if name in OPERATION_EDITS or "dropout" in name else 0
        shape = f"{SMALL},num_hidden_layers=2,norm_type=rmsnorm,dropout={dropout},attention_dropout={dropout}"
        (folder / name / "options.json").write_text(json.dumps(OPTIONS | {"config_overrides": shape}))
        if edit:
            file, old, new = edit
            path = folder / name / "tercet/modeling" / file
            assert path.read_text("utf-8").count(old) == 1
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    text = write_lines(tmp_path_factory.mktemp("text") / "text.txt", map(" ".join, sentences(60)))
    subprocess.run([sys.executable, Path(__file__).with_name("edited_runs.py"), folder, text], check=True)
    return folder


def distance(one, other):
    first, second = (load_file(folder / "model.safetensors") for folder in (one, other))
    return torch.cat([(first[name] - second[name]).flatten() for name in first]).norm()


@pytest.mark.slow
@pytest.mark.parametrize("name", FORWARD_EDITS | OPERATION_EDITS)
def test_default_training_learns_what_the_edited_source_says(name, copies):
    edited, unedited = copies / name, copies / ("unedited" if name in FORWARD_EDITS else "unedited with dropout")
    rounding = distance(copies / "unedited/default", copies / "unedited/plain")
    assert distance(edited / "default", edited / "plain") <= (3 * rounding if name in FORWARD_EDITS else 0)
    assert all(distance(edited / "default", unedited / run) > 30 * rounding > 0 for run in ("default", "plain"))
    assert ("no kernels" in (edited / "default.log").read_text()) == (name in OPERATION_EDITS)
    assert "no kernels" not in (unedited / "default.log").read_text()


def dropout_on_the_output(plain):
    return lambda query, key, value, seen, dropout, bias: F.dropout(plain(query, key, value, seen), dropout)


def skipped_at_random(plain):
    return lambda block, hidden, update, norm: plain(block, hidden, None if torch.rand(()) < 1e-6 else update, norm)


def in_the_second_layer(plain):
    return lambda self, query, *others: plain(self, query * (1.01 if self.layer_idx else 1), *others)


SMALL_EDITS = {
    "attention's dropout": (attention_functions, "fast_attention", dropout_on_the_output),
    "dropout's scale": (Dropout, "forward", lambda plain: lambda self, hidden: 1.01 * plain(self, hidden)),
    "a rare random skip": (Block, "add_and_norm", skipped_at_random),
    "only a gradient": (
        Block,
        "add_and_norm",
        lambda plain: (
            lambda self, hidden, update, norm: plain(self, 0.99 * hidden + 0.01 * hidden.detach(), update, norm)
        ),
    ),
    "one layer's scores": (MultiHeadAttention, "attend", in_the_second_layer),
    "long windows": (window_attention, "window_attention", lambda plain: lambda *inputs: 1.01 * plain(*inputs)),
    "a cap": (FeedForward, "activate", lambda plain: lambda *inputs: plain(*inputs).clamp(max=7)),
    "a projection": (MultiHeadAttention, "project", lambda plain: lambda *inputs: [1.01 * x for x in plain(*inputs)]),
    "layer norm": (torch.nn.LayerNorm, "forward", lambda plain: lambda *inputs: 1.01 * plain(*inputs)),
    "the loss": (linear_cross_entropy, "score_chunk", lambda plain: lambda logits, *rest: plain(1.01 * logits, *rest)),
}


@pytest.mark.parametrize("name", SMALL_EDITS)
def test_the_comparison_finds_a_small_edit_in_bf16_too(name, monkeypatch):
    owner, attribute, edit = SMALL_EDITS[name]
    monkeypatch.setattr(owner, attribute, edit(getattr(owner, attribute)))
    window = {"attention_pattern": "window", "sliding_window": 5, "max_position_embeddings": 80}
    model, batch = small_model("gpt", dropout=0.1, attention_dropout=0.1, **window), padded_batch("gpt", (80, 9))
    with compared_operations(model) as differing, torch.autocast("cpu", torch.bfloat16):
        model.train()(**batch, labels=batch["input_ids"], loss_only=True).loss.backward()
    assert len(differing) == 1


@pytest.mark.parametrize("is_edited", [False, True])
def test_training_follows_the_einsum_and_the_formula_of_the_loss(is_edited, monkeypatch):
    einsum, formula = attention_functions.reference_attention, loss_terms.cross_entropy
    if is_edited:
        monkeypatch.setattr(attention_functions, "reference_attention", lambda q, *rest: einsum(1.01 * q, *rest))
        monkeypatch.setattr(loss_terms, "cross_entropy", lambda logits, *rest: formula(1.01 * logits, *rest))
    model, ids = small_model("gpt"), padded_batch("gpt", (9, 9))["input_ids"]
    written = loss_terms.cross_entropy(model(ids, output_attentions=True).logits, ids).mean()
    follow_edited_formulas(model)
    trained = model(ids, shift_labels=ids, loss_only=True).loss
    close(*((loss, torch.autograd.grad(loss, list(model.parameters()))) for loss in (trained, written)))
    assert (model.config._attn_implementation == "eager") == hasattr(model.lm_head, "score_chunk") == is_edited


def test_muon_follows_an_edit_of_its_function(monkeypatch):
    weights, plain = [torch.nn.Parameter(torch.ones(2, 2))], optimizers.orthogonalize
    assert optimizers.Muon(weights, 0.1, 0, fused=True).fused
    monkeypatch.setattr(optimizers, "orthogonalize", lambda matrices: 1.01 * plain(matrices))
    assert not optimizers.Muon(weights, 0.1, 0, fused=True).fused


class WithPenalty(tercet.TercetGPTForCausalLM):
    def forward(self, *inputs, **keywords):
        output = super().forward(*inputs, **keywords)
        if output.loss is not None:
            output.loss = output.loss + self.model.norm.weight.sum()
        return output


@pytest.mark.slow
def test_what_a_subclass_adds_to_the_loss_is_trained_once_in_each_step(files, tmp_path):
    shape = f"{SMALL},num_hidden_layers=1,dropout=0,attention_dropout=0"
    options = {"train_file": files.text, "max_steps": 2, "logging_steps": 1, "precision": "fp32"}
    tercet.train("gpt", output_dir=tmp_path / "start", config_overrides=shape, **options)
    options |= {"learning_rate": 0.01, "warmup_steps": 0}
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "start")

    def train(kind, parts):
        model, folder = kind.from_pretrained(tmp_path / "start"), tmp_path / f"{kind.__name__}{parts}"
        penalty = model.model.norm.weight.sum().item()
        tercet.train(
            "gpt", model=model, tokenizer=tokenizer, output_dir=folder, gradient_accumulation_steps=parts, **options
        )
        log = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
        return [line["loss"] for line in log if "loss" in line], penalty

    (usual, penalty), (whole, _), (split, _) = (
        train(WithPenalty.__base__, 1),
        train(WithPenalty, 1),
        train(WithPenalty, 3),
    )
    assert whole[0] == pytest.approx(usual[0] + penalty, abs=1e-3)
    assert whole[1] < usual[1] + penalty - 0.2  # each of the 32 weights has fallen by the learning rate
    assert split == pytest.approx(whole, abs=1e-3)
