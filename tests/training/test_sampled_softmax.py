"""The sampled softmax: what it estimates, and which runs get it."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from helpers import SMALL, close
from safetensors.torch import load_file

import tercet
from tercet.data.batching.ragged import Ragged
from tercet.modeling.losses.loss_terms import pop_sample, projected_cross_entropy
from tercet.options.groups import OptimizationOptions
from tercet.training.dataloader import sample_vocabulary
from tercet.training.setup.hyperparameters import ModelFacts, choose_hyperparameters
from tercet.training.setup.workload import Workload

LABELS = torch.tensor([7, 1999, -100, 7, 0, 512])


def draw(share, seed=0):
    table = {"input_ids": Ragged.from_rows([[3] * 6]), "shift_labels": Ragged.from_rows([LABELS.tolist()])}
    arrays = sample_vocabulary(table, np.array([0]), 2000, share, np.random.default_rng(seed))
    return pop_sample({name: torch.from_numpy(array) for name, array in arrays.items()})


@pytest.mark.parametrize("is_hooked", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_the_loss_and_its_gradients_are_those_of_the_formula(bias, is_hooked):
    torch.manual_seed(0)
    head, hidden, sample = torch.nn.Linear(8, 2000, bias), torch.randn(6, 8, requires_grad=True), draw(0.1)
    if is_hooked:
        head.register_forward_hook(lambda *_: None)
    offsets = torch.full((2000,), -torch.inf).index_fill(0, sample.ids, np.log(10))
    offsets[LABELS[LABELS >= 0]] = 0
    found, expected = (
        (loss, *torch.autograd.grad(loss, [hidden, *head.parameters()]))
        for loss in (
            projected_cross_entropy(hidden, head, LABELS, sample=sample).mean(),
            F.cross_entropy(head(hidden) + offsets, LABELS),
        )
    )
    assert 150 < len(sample.ids) < 250
    for pair in zip(found, expected, strict=True):
        close(*pair)


def test_the_samples_estimate_the_denominator_without_bias():
    logits = torch.randn(2000, generator=torch.Generator().manual_seed(0))
    samples = [draw(0.1, seed) for seed in range(5000)]
    estimates = torch.stack([(logits[sample.ids] + sample.offsets).exp().sum() for sample in samples])
    assert estimates.mean().item() == pytest.approx(logits.exp().sum().item(), rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "more"), [("gpt", {}), ("seq2seq", {}), ("bert", {}), ("bert", {"next_sentence": True})]
)
def test_a_run_samples_alike_however_its_batch_is_split(task, more, files, tmp_path):
    def train(name, **options):
        shape = "hidden_size=16,num_attention_heads=2" if task == "seq2seq" else SMALL
        data = files.pairs if task == "seq2seq" else files.text
        options |= {"config_overrides": f"{shape},dropout=0", "max_steps": 3, "precision": "fp32", "optimizer": "adamw"}
        options |= {"max_eval_samples": 4, "adam_epsilon": 1e-4}
        tercet.train(task, train_file=data, output_dir=tmp_path / name, **options, **more)
        return load_file(tmp_path / name / "model.safetensors")

    whole, split = (train(f"parts{parts}", sampled_softmax=0.2, gradient_accumulation_steps=parts) for parts in (1, 3))
    close(whole, split, 1e-4)
    full = train("full")
    assert max((whole[name] - full[name]).abs().max() for name in full) > 1e-3
    assert yaml.safe_load((tmp_path / "full/run.yaml").read_text())["sampled_softmax"] == 1


@pytest.mark.parametrize(
    ("change", "share"),
    [
        ({}, 0.1),
        ({"vocab_size": 2000}, 1),  # the output layer is the smaller part of the work
        ({"flops_budget": 1e15}, 1),  # the data repeats
        ({"flops_budget": None}, 1),
        ({"max_steps": 100}, 1),
        ({"block_steps": 1e5}, 1),  # on a GPU
        ({"recipe": "paper"}, 1),
        ({"recipe": "fine-tuning"}, 1),
    ],
)
def test_only_a_short_timed_run_with_a_large_vocabulary_samples_unasked(change, share):
    case = {"vocab_size": 8000, "flops_budget": 1e13, "max_steps": None, "block_steps": None, "recipe": "fast"} | change
    config = tercet.TercetGPTConfig.from_preset("tiny", vocab_size=case["vocab_size"])
    model = ModelFacts(config, case["recipe"], 20, scores_every_token=True)
    work = Workload(10**6, 10**4, case["flops_budget"], case["block_steps"])
    options = OptimizationOptions(max_steps=case["max_steps"])
    assert choose_hyperparameters(options, model, work, 1000).sampled_softmax == share


@pytest.mark.parametrize("share", [0, 1.5])
def test_a_share_outside_0_to_1_is_refused(share, files, tmp_path):
    with pytest.raises(tercet.TercetError, match="sampled_softmax must be above 0 and at most 1"):
        tercet.train("gpt", train_file=files.text, output_dir=tmp_path, sampled_softmax=share)
