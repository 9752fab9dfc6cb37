"""Each fast part against the plain one."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import close
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tercet.modeling.layers.dropout import Dropout
from tercet.modeling.layers.feed_forward import SquaredReLU
from tercet.modeling.layers.norms import RMSNorm
from tercet.modeling.layers.position_embeddings import rotate, rotation, sinusoids
from tercet.modeling.losses import linear_cross_entropy as fused_loss
from tercet.modeling.losses.loss_terms import projected_cross_entropy


def same_with_gradients(fast, plain, inputs):
    close(fast, plain)
    direction = torch.randn_like(plain)
    close(*(torch.autograd.grad(output, inputs, direction) for output in (fast, plain)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_rms_norm():
    norm, hidden = RMSNorm(16, eps=1e-5), (torch.randn(3, 5, 2, 16) + 1).requires_grad_()
    nn.init.normal_(norm.weight)
    same_with_gradients(norm(hidden), F.rms_norm(hidden, (16,), norm.weight, 1e-5), (hidden, norm.weight))


def test_squared_relu():
    hidden = torch.randn(4, 9, requires_grad=True)
    same_with_gradients(SquaredReLU()(hidden), hidden.clamp(min=0) ** 2, hidden)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("bias", [False, True])
def test_the_fused_loss_over_several_chunks(bias, smoothing, monkeypatch):
    monkeypatch.setattr(fused_loss, "_CPU_LOGITS", 1)
    head, hidden = nn.Linear(8, 30, bias=bias), torch.randn(6, 70, 8, requires_grad=True)
    labels = torch.randint(30, (6, 70)).masked_fill(torch.rand(6, 70) < 0.2, -100)
    plain = F.cross_entropy(head(hidden).flatten(0, 1), labels.flatten(), label_smoothing=smoothing)
    fused = projected_cross_entropy(hidden, head, labels, smoothing).mean()
    same_with_gradients(fused, plain, (hidden, *head.parameters()))


def test_the_fused_loss_does_not_bypass_a_wrapped_head():
    class Doubled(nn.Linear):
        def forward(self, hidden):
            return 2 * super().forward(hidden)

    hooked, hidden, labels = nn.Linear(8, 30), torch.randn(5, 8), torch.arange(5)
    hooked.register_forward_hook(lambda module, inputs, output: 2 * output)
    for head in (Doubled(8, 30), hooked):
        close(projected_cross_entropy(hidden, head, labels).mean(), F.cross_entropy(head(hidden), labels))


def test_dropout_drops_its_share_at_every_place_and_keeps_the_mean():
    dropout, ones = Dropout(0.1), torch.ones(250_001, 4)
    dropped = dropout(ones)
    close((dropped == 0).float().mean(0), torch.full((4,), 0.1), 0.002)
    assert dropped.mean() == pytest.approx(1, abs=0.002)
    assert dropout(torch.ones(7)).shape == (7,)
    assert dropout.eval()(ones) is ones


def test_sinusoids_are_the_sines_and_then_the_cosines():
    angle = 5 / 10000 ** (2 * 3 / 16)
    assert sinusoids(9, 16)[5, [3, 11]].tolist() == pytest.approx([math.sin(angle), math.cos(angle)])
    assert sinusoids(9, 15).shape == (9, 15)


def test_rotary_scores_depend_on_the_distance_alone():
    vectors = torch.randn(1, 2, 1, 8)

    def score(*positions):
        query, key = rotate(vectors, *rotation(torch.tensor([positions]), 8, 10000.0))[0, :, 0]
        return query @ key

    close(score(3, 1), score(12, 10))
    assert abs(score(3, 1) - score(3, 2)) > 1e-3


def test_the_fused_loss_computes_no_gradient_for_a_frozen_head():
    head, hidden, labels = (
        nn.Linear(8, 30).requires_grad_(False),
        torch.randn(5, 8, requires_grad=True),
        torch.arange(5),
    )
    with FlopCounterMode(display=False) as counter:
        fused = projected_cross_entropy(hidden, head, labels).mean()
    assert counter.get_total_flops() == 2 * (2 * 5 * 8 * 30)  # the logits, and the gradient of `hidden`
    assert fused.grad_fn.next_functions[0][0].saved_tensors[1:] == (None, None)
    same_with_gradients(fused, F.cross_entropy(head(hidden), labels), hidden)
