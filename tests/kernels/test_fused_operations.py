"""Models with the kernels against models with the plain operations, in outputs and in gradients."""

import copy

import pytest
import torch
from helpers import CLASSES, VARIANTS, close, needs_kernels, small_model
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tercet.kernels import library
from tercet.kernels.apply import fused_operations
from tercet.kernels.comparison import compared_operations
from tercet.kernels.orthogonalize import fused_orthogonalize
from tercet.kernels.projection import project, side_by_side
from tercet.training.optim.optimizers import QUINTICS

pytestmark = needs_kernels

# Widths that fill no vector, and rows that need several strips of queries.
SHAPES = VARIANTS | {
    "wide heads": {"hidden_size": 96, "num_attention_heads": 2, "position_encoding": "rotary", "qk_norm": True},
    "odd widths": {"hidden_size": 30, "num_attention_heads": 3, "intermediate_size": 37, "position_encoding": "rotary"},
    "gated gelu": {"feed_forward": "gated", "hidden_act": "gelu", "norm_bias": False, "mlp_bias": False},
    "relu": {"hidden_act": "relu", "attention_bias": False, "scale_attention": False},
    "tanh gelu": {"hidden_act": "gelu_new"},
    "global tokens": {"attention_pattern": "window", "sliding_window": 5, "global_tokens": 2},
    "relative": {"position_encoding": "relative"},
}
NO_DROPOUT = {"dropout": 0.0, "attention_dropout": 0.0, "max_position_embeddings": 128}


def batch_of(family, lengths=(75, 3, 41), left=False):
    generator = torch.Generator().manual_seed(1)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    mask = mask.flip(1) if left else mask
    ids = torch.randint(5, 50, mask.shape, generator=generator) * mask
    batch = {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(~mask, -100)}
    if family == "seq2seq":
        batch["labels"] = torch.randint(5, 50, (len(lengths), 37), generator=generator)
    elif family == "gpt":
        batch["shift_labels"] = batch.pop("labels")
    return batch


def loss_and_gradients(model, batch, seed=0, dtype=None):
    torch.manual_seed(seed)
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        loss = model.train()(**batch, loss_only=True, smoothing=0.1).loss
    return loss, torch.autograd.grad(loss, [weight for weight in model.parameters() if weight.requires_grad])


@pytest.fixture
def calls(monkeypatch):
    """The names of the kernels that were called."""
    loaded, names = library.load_library(), set()
    assert loaded is not None, "the tests need a C++ compiler with OpenMP"

    class Recorder:
        def __getattr__(self, name):
            names.add(name)
            return getattr(loaded, name)

    monkeypatch.setattr(library, "load_library", Recorder)
    return names


@pytest.mark.parametrize("padding", ["right", "left", "none"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", CLASSES)
def test_the_loss_and_the_gradients_are_the_plain_ones(family, shape, padding, calls):
    model, batch = small_model(family, **NO_DROPOUT | SHAPES[shape]), batch_of(family, left=padding == "left")
    if padding == "none":
        del batch["attention_mask"]
    plain = loss_and_gradients(model, batch)
    assert not calls
    with fused_operations(model):
        close(loss_and_gradients(model, batch), plain, 2e-5)
    assert calls >= {"residual_norm_backward", "activation_backward", "cross_entropy"}
    assert ("attention_backward" in calls) == (
        shape != "relative" or family == "seq2seq"
    )  # cross attention has no bias


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-D__AVX512F__", "-U__AVX512F__ -U__AVX__"], ids=["16 lanes", "4 lanes"])
def test_the_vectors_of_other_processors_give_the_same_masks_and_gradients(flags, monkeypatch):
    """The compiler builds vectors of any width from those that this processor has."""
    rates = {"dropout": 0.1, "attention_dropout": 0.1, "activation_dropout": 0.1}
    models = {
        (family, shape): small_model(family, **NO_DROPOUT | rates | SHAPES[shape])
        for family in CLASSES
        for shape in SHAPES
    }
    matrices = torch.randn(2, 40, 70)

    def results():
        yield fused_orthogonalize(matrices.clone(), QUINTICS) / 10
        for (family, _), model in models.items():
            with fused_operations(model):
                yield loss_and_gradients(model, batch_of(family))

    expected = list(results())
    monkeypatch.setenv("CXX", f"c++ {flags}")
    other = library.load_library.__wrapped__()
    assert other._name != library.load_library()._name
    monkeypatch.setattr(library, "load_library", lambda: other)
    close(list(results()), expected, 2e-5)


def test_global_tokens_anywhere_in_an_encoder():
    model, batch = small_model("bert", **NO_DROPOUT | SHAPES["global tokens"]), batch_of("bert")
    batch["global_attention_mask"] = torch.zeros(3, 75).index_fill(1, torch.tensor([38, 70]), 1)
    plain = loss_and_gradients(model, batch)
    with fused_operations(model):
        close(loss_and_gradients(model, batch), plain, 2e-5)


@pytest.mark.parametrize("shape", ["published", "rotary", "odd widths", "no_positions"])
@pytest.mark.parametrize("family", CLASSES)
def test_bf16_is_as_near_to_fp32_as_the_plain_bf16_is(family, shape):
    model, batch = small_model(family, **NO_DROPOUT | SHAPES[shape]), batch_of(family)
    exact = torch.cat([gradient.flatten() for gradient in loss_and_gradients(model, batch)[1]])

    def error():
        _, gradients = loss_and_gradients(model, batch, dtype=torch.bfloat16)
        return (torch.cat([gradient.flatten() for gradient in gradients]) - exact).norm() / exact.norm()

    plain_error = error()
    with fused_operations(model):
        assert 0 < error() < 1.3 * plain_error < 0.1


@pytest.mark.parametrize("shape", ["tanh gelu", "rotary", "no_positions", "global tokens"])
@pytest.mark.parametrize("family", CLASSES)
def test_with_dropout_the_gradient_is_the_slope_of_the_loss(family, shape):
    """The masks are the kernels' own, so the reference is a finite difference under the same seed."""
    rates = {"dropout": 0.2, "attention_dropout": 0.3, "activation_dropout": 0.1, "hidden_act": "gelu"}
    model, batch = small_model(family, **NO_DROPOUT | rates | SHAPES[shape]), batch_of(family)
    with fused_operations(model):
        loss, gradients = loss_and_gradients(model, batch)
        assert loss_and_gradients(model, batch, seed=1)[0] != loss
        for part in ("q_proj", "k_proj", "v_proj", "up_proj", "norm"):
            chosen = [
                pair
                for (name, _), *pair in zip(model.named_parameters(), model.parameters(), gradients, strict=True)
                if part in name
            ]
            norm = torch.cat([gradient.flatten() for _, gradient in chosen]).norm()
            losses = []
            for step in (0.02, -0.04, 0.02):
                for weight, gradient in chosen:
                    weight.data += step * gradient / norm
                losses.append(loss_and_gradients(model, batch)[0].item())
            assert (losses[0] - losses[1]) / 0.04 == pytest.approx(norm.item(), rel=0.02)


def test_recomputing_a_block_repeats_its_dropout():
    model, batch = (
        small_model("seq2seq", **NO_DROPOUT | {"dropout": 0.2, "attention_dropout": 0.2}),
        batch_of("seq2seq"),
    )
    with fused_operations(model):
        stored = loss_and_gradients(model, batch)
        getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        close(loss_and_gradients(model, batch), stored, 1e-6)


def test_the_number_of_threads_changes_only_the_rounding():
    model, batch = small_model("gpt", **NO_DROPOUT | SHAPES["wide heads"] | {"dropout": 0.2}), batch_of("gpt")
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            with fused_operations(model):
                results.append(loss_and_gradients(model, batch))
    finally:
        torch.set_num_threads(threads)
    close(*results)


@pytest.mark.parametrize(
    "name", ["self_attn.k_proj", "self_attn.q_norm", "mlp.gate_proj", "mlp.act", "mlp_norm", "dropout"]
)
def test_a_hooked_layer_is_called(name):
    model, batch = small_model("gpt", **NO_DROPOUT | SHAPES["rotary"]), batch_of("gpt")
    with fused_operations(model):
        model.model.layers[1].get_submodule(name).register_forward_hook(lambda module, inputs, output: 2 * output)
        fused = loss_and_gradients(model, batch)
    close(fused, loss_and_gradients(model, batch), 2e-5)


def test_a_norm_without_weights_and_an_output_of_another_shape_or_type():
    model, batch = small_model("gpt", **NO_DROPOUT), batch_of("gpt", lengths=(20, 20))  # the mean would read padding
    first, second = model.model.layers
    first.mlp_norm = nn.LayerNorm(32, elementwise_affine=False)
    second.mlp.register_forward_hook(lambda module, inputs, output: output.mean(1, keepdim=True).half())
    plain = loss_and_gradients(model, batch)
    with fused_operations(model):
        close(loss_and_gradients(model, batch), plain, 2e-4)


def test_q_k_and_v_take_one_product():
    projections, hidden = [nn.Linear(8, width) for width in (8, 4, 4)], torch.randn(2, 5, 8)
    with FlopCounterMode(display=False) as counter:
        joined = side_by_side(*project(None, hidden, *projections))
    assert counter.get_total_flops() == 2 * 10 * 8 * 16 and joined.grad_fn.name() != "CatBackward0"
    close(joined, torch.cat([layer(hidden) for layer in projections], dim=-1))


@pytest.mark.parametrize("change", [lambda q, k: (q.mul_(2), k), lambda q, k: (k, q), lambda q, k: (q.detach(), k)])
def test_changed_projections_are_joined_as_they_are(change):
    projections, hidden = [nn.Linear(8, 8), nn.Linear(8, 8)], torch.randn(2, 5, 8, requires_grad=True)
    fused = side_by_side(*change(*project(None, hidden, *projections)))
    plain = torch.cat(change(*(layer(hidden) for layer in projections)), dim=-1)
    close(fused, plain)
    close(*(torch.autograd.grad(output.square().sum(), hidden) for output in (fused, plain)))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_comparison_passes_unedited_code_and_changes_nothing(shape):
    rates = {"dropout": 0.1, "attention_dropout": 0.2, "activation_dropout": 0.3}
    model, batch = small_model("seq2seq", **NO_DROPOUT | rates | SHAPES[shape]), batch_of("seq2seq")
    with fused_operations(model):
        expected = loss_and_gradients(model, batch), torch.rand(3)
    getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
    with compared_operations(model) as differing:
        close((loss_and_gradients(model, batch), torch.rand(3)), expected, 1e-6)
    assert not differing and all(weight.grad is None for weight in model.parameters())


def test_the_model_is_left_as_it_was_and_a_copy_uses_its_own_weights(calls):
    model, batch = small_model("bert", **NO_DROPOUT), batch_of("bert")
    attributes = [set(vars(module)) for module in model.modules()]
    with fused_operations(model):
        duplicate = copy.deepcopy(model)
        model.eval()(**batch)
        assert not calls
    assert [set(vars(module)) for module in model.modules()] == attributes
    expected = loss_and_gradients(model, batch)
    nn.init.zeros_(model.model.layers[0].mlp.up_proj.weight)
    close(loss_and_gradients(duplicate, batch), expected, 2e-5)


@pytest.mark.parametrize("name", ["self_attn.q_proj", "self_attn.v_proj", "mlp.up_proj", "mlp.down_proj"])
@pytest.mark.parametrize("shape", ["published", "rotary", "relu", "no_positions"])
def test_a_weight_that_is_not_a_number_shows_in_the_loss(shape, name):
    model = small_model("gpt", **NO_DROPOUT | SHAPES[shape])
    model.model.layers[1].get_submodule(name).weight.data[0, 0] = torch.nan
    with fused_operations(model):
        assert loss_and_gradients(model, batch_of("gpt"))[0].isnan()


def test_a_batch_without_a_masked_token_has_no_loss():
    model, batch = small_model("bert", **NO_DROPOUT | SHAPES["rotary"]), batch_of("bert")
    with fused_operations(model):
        loss, gradients = loss_and_gradients(model, batch | {"labels": torch.full((3, 75), -100)})
    assert loss == 0 and not any(gradient.any() for gradient in gradients)
