import pytest
import torch
from helpers import VARIANTS, close, padded_batch, small_model
from transformers import GenerationMixin, LogitsProcessorList

import tercet
from tercet.modeling.generation.kv_cache import PreallocatedCache

decoders = pytest.mark.parametrize("family", ["gpt", "seq2seq"])
every_variant = pytest.mark.parametrize("parts", VARIANTS.values(), ids=VARIANTS)
# Asking for a dictionary makes `generate()` run transformers' loop, with its cache.
LOOPS = {"ours": {}, "stock": {"return_dict_in_generate": True}}
both_loops = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
STRATEGIES = {"greedy": {}, "sampling": {"do_sample": True, "top_k": 10}, "beams": {"num_beams": 3}}


def prompts(family):
    batch = padded_batch("gpt")
    return {name: values.flip(1) for name, values in batch.items()} if family == "gpt" else batch


def generate(model, batch, **options):
    """The tokens, and the logits of each step: a random model can repeat one token whatever it is shown."""
    torch.manual_seed(0)
    steps = []
    with model.lm_head.register_forward_hook(lambda head, inputs, logits: steps.append(logits[:, -1].clone())):
        out = model.generate(**batch, max_new_tokens=8, min_new_tokens=8, **options)
    # Our beam search runs its first step once for each input, and the stock one once for each beam.
    steps[0] = steps[0].repeat_interleave(len(steps[1]) // len(steps[0]), dim=0)
    return getattr(out, "sequences", out)[:, -8:], torch.stack(steps, dim=1)


@decoders
@every_variant
@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
@both_loops
def test_cached_equals_uncached(family, parts, strategy, loop):
    model, batch = small_model(family, **parts), prompts(family)
    close(generate(model, batch, **strategy, **loop), generate(model, batch, use_cache=False, **strategy))


@decoders
@every_variant
@both_loops
def test_a_padded_batch_generates_what_its_rows_do_alone(family, parts, loop):
    model, batch = small_model(family, **parts), prompts(family)
    tokens, logits = generate(model, batch, **loop)
    for row, (ids, real) in enumerate(zip(*batch.values(), strict=True)):
        close(generate(model, {"input_ids": ids[real == 1][None]}), (tokens[row : row + 1], logits[row : row + 1]))


@decoders
@both_loops
def test_the_cache_is_really_used(family, loop):
    model, calls = small_model(family), []
    stack = model.model if family == "gpt" else model.model.decoder
    stack.layers[0].register_forward_hook(lambda block, inputs, output: calls.append(inputs))
    generate(model, prompts(family), **loop)
    assert [hidden.shape[1] for hidden, _, _ in calls[1:]] == [1] * 7
    cache = calls[-1][2].cache
    assert isinstance(getattr(cache, "self_attention_cache", cache), PreallocatedCache) == (loop is LOOPS["ours"])


@decoders
def test_transformers_static_cache_gives_the_same(family):
    model, batch = small_model(family), prompts(family)
    close(generate(model, batch, cache_implementation="static"), generate(model, batch))


@decoders
@both_loops
def test_a_sliding_window_counts_only_under_the_window_pattern(family, loop):
    batch = prompts(family)
    close(generate(small_model(family, sliding_window=2), batch, **loop), generate(small_model(family), batch))


@pytest.mark.parametrize("name", ["cache", "past_key_values"])
def test_the_cache_is_taken_under_both_names(name):
    model, ids = small_model("gpt"), padded_batch("gpt")["input_ids"][:1]
    cache = model(ids[:, :5]).past_key_values
    close(model(ids[:, 5:], **{name: cache}).logits, model(ids).logits[:, 5:])


@decoders
def test_training_makes_no_cache(family):
    out = small_model(family).train()(**padded_batch(family))
    assert list(out) == ["logits"] + ["encoder_last_hidden_state"] * (family == "seq2seq")


SEARCHES = {
    "greedy": {},
    "penalty by row": {"repetition_penalty": 1.5},
    "bans": {"bad_words_ids": [[7], [8, 9]], "no_repeat_ngram_size": 2, "min_new_tokens": 3},
    "beams": {"num_beams": 4},
    "beams with a penalty": {"num_beams": 3, "repetition_penalty": 1.5},
    "short beams": {"num_beams": 3, "length_penalty": -0.5, "num_return_sequences": 3, "pad_token_id": 1},
    "early beams": {"num_beams": 2, "early_stopping": True, "forced_bos_token_id": 9, "forced_eos_token_id": 3},
    "thorough beams": {"num_beams": 3, "early_stopping": "never", "length_penalty": 2.0, "no_repeat_ngram_size": 2},
}


def batch_sizes(model):
    sizes = []
    model.lm_head.register_forward_hook(lambda head, inputs, output: sizes.append(len(output)))
    return sizes


@decoders
@pytest.mark.parametrize("parts", ["published", "rotary"])
@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_our_search_equals_the_stock_loop_without_a_cache(family, parts, search):
    model = small_model(family, **VARIANTS[parts] | {"tie_word_embeddings": False})
    batch = padded_batch("gpt", lengths=(9, 5, 7, 2, 8, 3, 9, 4))
    batch = {name: values.flip(1) if family == "gpt" else values for name, values in batch.items()}
    for ends in ([3], list(range(3, 50, 6))):
        options = {"max_new_tokens": 12, "eos_token_id": ends, **batch, **search}
        close(model.generate(**options), GenerationMixin.generate(model, use_cache=False, **options))


@pytest.mark.parametrize("beams", [1, 3])
def test_finished_rows_are_dropped(translator, beams):
    translate = tercet.pipeline("translation", translator.folder, num_beams=beams)
    sizes = batch_sizes(translate.model)
    found = translate(["dog.", "red cat runs today."])
    assert [result["translation_text"] for result in found] == ["狗。", "红猫跑今。"]
    assert (sizes[0], sizes[-1]) == (2, beams)


@decoders
def test_our_sampling_draws_what_the_stock_loop_draws(family):
    model, samples = small_model(family, eos_token_id=None), []
    for generate in (type(model).generate, GenerationMixin.generate):
        torch.manual_seed(0)
        samples.append(generate(model, **prompts(family), do_sample=True, top_p=0.9, max_new_tokens=10))
    close(*samples)


def test_the_preallocated_cache_grows():
    model = small_model("gpt", position_encoding="rotary", max_position_embeddings=200, tie_word_embeddings=False)
    options = {"max_new_tokens": 120, "num_beams": 2, **prompts("gpt")}
    close(model.generate(**options), GenerationMixin.generate(model, **options))


def test_a_users_own_processor_always_sees_every_row():
    model, seen = small_model("gpt"), set()
    first = model.generate(**prompts("gpt"), max_new_tokens=1)[0, -1].item()
    watch = LogitsProcessorList([lambda ids, scores: seen.add(len(ids)) or scores])
    assert model.generate(**prompts("gpt"), max_new_tokens=5, eos_token_id=first, logits_processor=watch).shape[1] > 10
    assert seen == {3}


class Recorder:
    def __init__(self):
        self.calls = []

    def put(self, tokens):
        self.calls.append(tokens.tolist())

    def end(self):
        self.calls.append("end")


@decoders
def test_our_search_serves_a_streamer_and_a_penalty_as_the_stock_loop_does(family):
    model, ours, stock = small_model(family, tie_word_embeddings=False), Recorder(), Recorder()
    options = {"max_new_tokens": 12, "repetition_penalty": 3.0, "eos_token_id": None}
    tokens = GenerationMixin.generate(model, **prompts(family), **options)[:, -12:].tolist()
    options["eos_token_id"] = next(token for token in tokens[0] if token not in tokens[1])  # so one row ends early
    GenerationMixin.generate(model, **prompts(family), streamer=stock, **options)
    sizes = batch_sizes(model)
    model.generate(**prompts(family), streamer=ours, **options)
    assert ours.calls == stock.calls
    assert sizes[-1] < sizes[0]  # which only our search does
    with pytest.raises(ValueError, match="beam search"):
        model.generate(**prompts(family), streamer=ours, num_beams=2, **options)
