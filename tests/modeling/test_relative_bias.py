"""T5's relative bias, as a position encoding of every family."""

import pytest
import torch
from helpers import CLASSES, close, padded_batch, small_model
from transformers.models.t5.modeling_t5 import T5Attention

import tercet
from tercet.modeling.layers.position_embeddings import RelativeBias

RELATIVE = {"position_encoding": "relative", "relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
WINDOW = {"attention_pattern": "window", "sliding_window": 3}
PATTERNS = {"full": {}, "window": WINDOW | {"window_layers": [1]}, "global": WINDOW | {"global_tokens": 2}}
every_family = pytest.mark.parametrize("family", CLASSES)
every_pattern = pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)


def relative_model(family, **fields):
    model = small_model(family, **RELATIVE | {"head_dim": 6, "num_key_value_heads": 2} | fields)
    for module in model.modules():
        if isinstance(module, RelativeBias):
            torch.nn.init.normal_(module.weight)
    return model


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("buckets", "max_distance"), [(32, 128), (8, 12), (4, 3), (9, 100), (64, 256)])
def test_the_buckets_are_those_of_t5(buckets, max_distance, causal):
    config = tercet.TercetGPTConfig(
        relative_attention_num_buckets=buckets, relative_attention_max_distance=max_distance
    )
    table, distance = RelativeBias(config, causal), torch.arange(-600, 600)
    expected = T5Attention._relative_position_bucket(-distance, not causal, buckets, max_distance)
    assert torch.equal(table(distance), table.weight[expected].T)


@every_family
@every_pattern
def test_the_fused_attention_equals_the_formula_with_its_gradients(family, pattern):
    model, batch = relative_model(family, **pattern), padded_batch(family)
    fused, formula = (model(**batch, output_attentions=wanted).logits for wanted in (False, True))
    close(fused, formula)
    tables = [module.weight for module in model.modules() if isinstance(module, RelativeBias)]
    found, expected = (torch.autograd.grad(logits.square().mean(), tables) for logits in (fused, formula))
    close(found, expected)
    assert all(gradient.any() for gradient in found)


@pytest.mark.parametrize("family", ["bert", "gpt"])
@every_pattern
def test_padding_on_the_left_changes_nothing(family, pattern):
    model = relative_model(family, **pattern)
    batch = {name: values.flip(1) for name, values in padded_batch(family).items()}
    together = model(**batch).logits
    for row, real in enumerate(batch["attention_mask"] == 1):
        close(model(batch["input_ids"][row, real][None]).logits[0], together[row, real])


@pytest.mark.parametrize("family", ["gpt", "seq2seq"])
@every_pattern
@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"return_dict_in_generate": True}], ids=str)
def test_a_cache_changes_no_logit(family, pattern, options):
    model = relative_model(family, **pattern)
    batch = {name: values.flip(1) for name, values in padded_batch("gpt").items()}

    def logits_of_steps(**more):
        steps = []
        with model.lm_head.register_forward_hook(lambda head, inputs, logits: steps.append(logits[:, -1].clone())):
            model.generate(**batch, min_new_tokens=12, max_new_tokens=12, **options, **more)
        return torch.stack(steps[1:])  # our beam search runs its first step once for each input

    close(logits_of_steps(), logits_of_steps(use_cache=False))


@every_family
def test_recomputed_blocks_give_the_table_the_same_gradient(family):
    model = relative_model(family, dropout=0, attention_dropout=0).train()
    batch = padded_batch(family)

    def gradients():
        model.zero_grad()
        model(**batch, labels=batch["input_ids"], loss_only=True).loss.backward()
        return [weight.grad for weight in model.parameters()]

    plain = gradients()
    model.gradient_checkpointing_enable()
    close(gradients(), plain)


def test_an_input_may_be_longer_than_max_position_embeddings():
    model, ids = relative_model("gpt"), padded_batch("gpt", lengths=(90,))["input_ids"]
    close(model(ids).logits[:, :40], model(ids[:, :40]).logits)


def test_a_forecaster_tells_the_order_of_its_patches_from_the_bias():
    config = tercet.TercetForecastConfig(position_encoding="relative")
    model = tercet.TercetForecastModel(config).eval()
    torch.manual_seed(0)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    (table,) = (module.weight for module in model.modules() if isinstance(module, RelativeBias))
    assert torch.autograd.grad(model(torch.randn(2, 64, 1)).prediction.sum(), table)[0].any()


def test_patterns_that_compute_their_own_scores_are_refused():
    with pytest.raises(tercet.TercetError, match=r"'relative'.*attention_pattern 'lsh'"):
        tercet.TercetBertConfig(position_encoding="relative", attention_pattern="lsh")
    with pytest.raises(tercet.TercetError, match=r"'relative'.*attention_pattern 'mine'"):
        tercet.TercetGPTConfig(position_encoding="relative", attention_pattern="mine", part_files={"mine": "mine.py"})
