import pytest
import torch
from helpers import VARIANTS, close, padded_batch, small_model

decoders = pytest.mark.parametrize("family", ["gpt", "seq2seq"])
every_variant = pytest.mark.parametrize("parts", VARIANTS.values(), ids=VARIANTS)
STRATEGIES = {"greedy": {}, "sampling": {"do_sample": True, "top_k": 10}, "beams": {"num_beams": 3}}


def prompts(family):
    batch = padded_batch("gpt")
    return {name: values.flip(1) for name, values in batch.items()} if family == "gpt" else batch


def generate(model, batch, **options):
    """The tokens, and the logits of each step: a random model can repeat one token whatever it is shown."""
    torch.manual_seed(0)
    asked = {"max_new_tokens": 8, "min_new_tokens": 8, "output_logits": True, "return_dict_in_generate": True}
    out = model.generate(**batch, **asked, **options)
    return out.sequences[:, -8:], torch.stack(out.logits, dim=1)


@decoders
@every_variant
@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
def test_cached_equals_uncached(family, parts, strategy):
    model, batch = small_model(family, **parts), prompts(family)
    close(generate(model, batch, **strategy), generate(model, batch, use_cache=False, **strategy))


@decoders
@every_variant
def test_a_padded_batch_generates_what_its_rows_do_alone(family, parts):
    model, batch = small_model(family, **parts), prompts(family)
    tokens, logits = generate(model, batch)
    for row, (ids, real) in enumerate(zip(*batch.values(), strict=True)):
        close(generate(model, {"input_ids": ids[real == 1][None]}), (tokens[row : row + 1], logits[row : row + 1]))


@decoders
def test_the_cache_is_really_used(family):
    model, lengths = small_model(family), []
    stack = model.model if family == "gpt" else model.model.decoder
    stack.layers[0].register_forward_hook(lambda block, inputs, output: lengths.append(inputs[0].shape[1]))
    generate(model, prompts(family))
    assert lengths[1:] == [1] * 7


@decoders
def test_a_preallocated_cache_gives_the_same(family):
    model, batch = small_model(family), prompts(family)
    close(generate(model, batch, cache_implementation="static"), generate(model, batch))


@decoders
def test_a_sliding_window_counts_only_under_the_window_pattern(family):
    batch = prompts(family)
    close(generate(small_model(family, sliding_window=2), batch), generate(small_model(family), batch))


@pytest.mark.parametrize("name", ["cache", "past_key_values"])
def test_the_cache_is_taken_under_both_names(name):
    model, ids = small_model("gpt"), padded_batch("gpt")["input_ids"][:1]
    cache = model(ids[:, :5]).past_key_values
    close(model(ids[:, 5:], **{name: cache}).logits, model(ids).logits[:, 5:])


@decoders
def test_training_makes_no_cache(family):
    out = small_model(family).train()(**padded_batch(family))
    assert list(out) == ["logits"] + ["encoder_last_hidden_state"] * (family == "seq2seq")
