"""The kernels one by one, against formulas, and the building of their library."""

import pytest
import torch
import torch.nn.functional as F
from helpers import close, needs_kernels, small_model
from torch import nn

from tercet import TercetGPTConfig
from tercet.kernels import library
from tercet.kernels.activation import activate
from tercet.kernels.apply import fused_operations
from tercet.kernels.attention import attend
from tercet.kernels.cross_entropy import fused_score_chunk
from tercet.kernels.orthogonalize import fused_orthogonalize
from tercet.kernels.residual_norm import residual_norm
from tercet.modeling.attention.visibility import AttentionContext, Visibility
from tercet.modeling.layers.feed_forward import ACTIVATIONS, FeedForward
from tercet.training.optim.optimizers import QUINTICS, orthogonalize

pytestmark = needs_kernels


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_slope_over_the_whole_range(name):
    values = torch.cat([torch.linspace(-12, 12, 2001), torch.tensor([-1e4, -90, 90, 1e4])])[None].requires_grad_()
    mlp = FeedForward(TercetGPTConfig(hidden_size=8, num_attention_heads=1, hidden_act=name)).eval()
    fused, exact = activate(mlp, values), mlp.act(values.double()).float()
    close(fused, exact, 2e-6)
    close(*(torch.autograd.grad(output.sum(), values) for output in (fused, exact)), 2e-6)


def test_bf16_is_rounded_as_torch_rounds():
    hidden, norm = torch.randn(50, 40), nn.LayerNorm(40)
    exact, rounded = (residual_norm(hidden, None, 0.0, norm, dtype)[1] for dtype in (torch.float32, torch.bfloat16))
    assert rounded.equal(exact.bfloat16())


def test_a_norm_of_values_far_from_zero_keeps_its_precision():
    hidden, norm = torch.randn(5, 37) + 300, nn.LayerNorm(37)
    close(residual_norm(hidden, None, 0.0, norm, torch.float32)[1], F.layer_norm(hidden.double(), (37,)).float(), 2e-4)


def test_dropout_drops_its_share_at_every_place_and_independently():
    def mask():
        return residual_norm(torch.zeros(40_000, 37), torch.ones(40_000, 37), 0.1, None, torch.float32)[0]

    first, second = mask(), mask()
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    close((first == 0).float().mean(0), torch.full((37,), 0.1), 0.007)
    for one, other in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(0.01, abs=0.0004)


def test_attention_drops_its_share_of_the_weights():
    """With equal scores and the identity matrix as values, the output is the weights."""
    module = small_model("bert", num_attention_heads=1, attention_dropout=0.25).model.layers[0].self_attn
    projected = torch.cat([torch.zeros(32, 64), torch.eye(32)], dim=1).repeat(300, 1, 1)
    weights, _ = attend(module, *projected.chunk(3, -1), AttentionContext(Visibility()))
    assert weights.unique().tolist() == pytest.approx([0, 1 / 32 / 0.75])
    close((weights == 0).float().mean((0, 1)), torch.full((32,), 0.25), 0.015)
    close((weights == 0).float().mean((0, 2)), torch.full((32,), 0.25), 0.015)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("classes", [1, 5, 1003])
def test_the_cross_entropy_of_large_logits(classes, smoothing):
    logits, labels = (40 * torch.randn(9, classes) - 100).requires_grad_(), torch.randint(classes, (9,))
    exact = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)
    close(
        fused_score_chunk(None, logits.detach().clone(), labels, smoothing, True),
        (exact, *torch.autograd.grad(exact, logits)),
    )


@pytest.mark.parametrize("label", [-1, 5])
def test_a_label_outside_the_classes_is_refused(label):
    model = nn.ModuleDict({"lm_head": nn.Linear(3, 5)})
    with fused_operations(model), pytest.raises(RuntimeError, match="out of bounds"):
        model.lm_head.score_chunk(torch.zeros(1, 5), torch.tensor([label]), 0.0, True)


@pytest.mark.parametrize("rank", [3, 1000])
@pytest.mark.parametrize("shape", [(128, 128), (128, 512), (344, 128), (30, 37), (5, 1)])
def test_orthogonalizing_on_the_gram_matrix_gives_the_same(shape, rank):
    matrices = (
        torch.randn(3, shape[0], rank) @ torch.randn(3, rank, shape[1]) * torch.tensor([1e-8, 1, 0])[:, None, None]
    )
    close(fused_orthogonalize(matrices.clone(), QUINTICS), orthogonalize(matrices.double()).float(), 1e-5)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "c++ -no-such-flag"])
def test_a_machine_without_a_compiler_has_no_kernels(compiler, monkeypatch, capsys):
    monkeypatch.setenv("CXX", compiler)
    assert library.load_library.__wrapped__() is None
    assert "C++ compiler" in capsys.readouterr().err
