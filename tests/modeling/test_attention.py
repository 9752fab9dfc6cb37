import math

import pytest
import torch
from helpers import CLASSES, SMALL, VARIANTS, close, padded_batch, small_model
from transformers import AttentionInterface, AttentionMaskInterface, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import flash_attention_mask, sdpa_mask
from transformers.models.llama.modeling_llama import eager_attention_forward

import tercet
from tercet.modeling.attention.attention_functions import fast_attention, reference_attention
from tercet.modeling.attention.visibility import Visibility


def test_the_reference_is_the_formula():
    query, key, value = torch.randn(3, 1, 1, 4, 8, generator=torch.Generator().manual_seed(0))
    output, weights = reference_attention(query, key, value, Visibility(causal=True))
    for row in range(4):
        shares = [math.exp(query[0, 0, row] @ key[0, 0, seen] / math.sqrt(8)) for seen in range(row + 1)]
        expected = torch.tensor(shares + [0] * (3 - row)) / sum(shares)
        close(weights[0, 0, row], expected)
        close(output[0, 0, row], expected @ value[0, 0])


@pytest.mark.parametrize("queries", [1, 3, 7])
@pytest.mark.parametrize("window", [None, 2])
@pytest.mark.parametrize("padding", [None, [[1] * 7, [1] * 4 + [0] * 3], [[1] * 7, [0] * 3 + [1] * 4]])
@pytest.mark.parametrize("causal", [False, True])
def test_fast_attention_equals_the_einsum_with_its_gradients(causal, padding, window, queries):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, length, 8, requires_grad=True) for length in (queries, 7, 7)]
    visibility = Visibility(causal, None if padding is None else torch.tensor(padding).bool(), window)
    fast, (plain, _) = fast_attention(*inputs, visibility), reference_attention(*inputs, visibility)
    close(fast, plain)
    close(*(torch.autograd.grad(output.square().sum(), inputs) for output in (fast, plain)))


def test_a_window_reaches_as_far_as_in_transformers():
    assert Visibility(causal=True, window=2).mask(4, 4, "cpu")[2].tolist() == [False, True, True, False]
    assert Visibility(window=1).mask(4, 4, "cpu")[2].tolist() == [False, True, True, True]


@pytest.fixture
def registered(monkeypatch):
    """Registers transformers' own two functions under new names, and lists the modules that they are called for."""
    modules = []

    def recorded(function):
        return lambda module, *inputs, **keywords: modules.append(module) or function(module, *inputs, **keywords)

    for interface in (AttentionInterface, AttentionMaskInterface):
        monkeypatch.setattr(interface, "_global_mapping", dict(interface._global_mapping))
    AttentionInterface.register("added", recorded(eager_attention_forward))
    AttentionInterface.register("boolean", recorded(sdpa_attention_forward))
    AttentionMaskInterface.register("boolean", sdpa_mask)
    return modules


@pytest.mark.parametrize("name", ["added", "boolean"])
@pytest.mark.parametrize("parts", [VARIANTS["rotary"], VARIANTS["window"], {"position_encoding": "relative"}])
@pytest.mark.parametrize("family", CLASSES)
def test_a_registered_function_is_called_with_what_each_query_may_see(family, parts, name, registered):
    default, own = small_model(family, **parts), small_model(family, **parts, attn_implementation=name)
    batch = padded_batch(family)
    real = batch["attention_mask"].bool()
    close(own(**batch).logits[real], default(**batch).logits[real])
    assert len(set(registered)) == (8 if family == "seq2seq" else 2)
    unpadded = {key: values[:1] for key, values in batch.items() if key != "attention_mask"}
    found, expected = (model(**unpadded, output_attentions=True) for model in (own, default))
    for key in ("logits", "cross_attentions" if family == "seq2seq" else "attentions"):
        close(found[key], expected[key])
    if family != "bert":
        ids = unpadded["input_ids"]
        close(*(model.generate(ids, max_new_tokens=4, num_beams=2) for model in (own, default)))


@pytest.mark.parametrize("family", CLASSES)
def test_a_function_that_is_chosen_later_gets_the_keywords_of_the_call(family, registered):
    seen = []

    def scaled(module, query, key, value, attention_mask, share=1.0, **keywords):
        seen.append(share)
        return sdpa_attention_forward(module, query, key, share * value, attention_mask, **keywords)

    AttentionInterface.register("scaled", scaled)
    model, batch = small_model(family), padded_batch(family)
    model.set_attn_implementation("scaled")
    model(**batch, share=0.5)
    assert seen == [0.5] * (8 if family == "seq2seq" else 2)


@pytest.mark.parametrize("parts", [VARIANTS["window"], {"position_encoding": "relative"}, {}])
def test_a_mask_function_that_knows_only_padding_is_refused_where_more_is_needed(parts, registered):
    AttentionMaskInterface.register("boolean", flash_attention_mask)
    model, ids = small_model("gpt", **parts, attn_implementation="boolean"), padded_batch("gpt")["input_ids"]
    if not parts:
        close(model(ids).logits, small_model("gpt")(ids).logits)
    with pytest.raises(tercet.TercetError, match="makes no 4D mask"):
        model(ids, position_ids=None if parts else torch.arange(9)[None] % 5)


def test_training_calls_a_registered_function(registered, files, tmp_path):
    tercet.train("gpt", train_file=files.text, output_dir=tmp_path / "a", config_overrides=SMALL, max_steps=1)
    model = tercet.TercetGPTForCausalLM.from_pretrained(tmp_path / "a", attn_implementation="added")
    modes = []
    model.model.layers[0].self_attn.register_forward_hook(
        lambda one, *_: modes.append(one.training and len(registered))
    )
    model.model.layers[0].self_attn.register_forward_pre_hook(lambda *_: registered.clear())
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "a")
    tercet.train("gpt", model=model, tokenizer=tokenizer, train_file=files.text, output_dir=tmp_path / "b", max_steps=2)
    assert modes.count(1) >= 2
