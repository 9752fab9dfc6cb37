import pytest
import torch
import torch.nn.functional as F
import transformers
from helpers import SMALL, close, padded_batch, randomize, small_model
from torch.utils._python_dispatch import TorchDispatchMode

import tercet
from tercet.modeling.attention.attention_functions import reference_attention, weights_of
from tercet.modeling.attention.lsh_attention import LSHAttention
from tercet.modeling.attention.visibility import Visibility
from tercet.modeling.attention.window_attention import window_attention

WINDOW = {"attention_pattern": "window", "sliding_window": 5, "global_tokens": 2}
LSH = {"attention_pattern": "lsh", "lsh_chunk_length": 8, "lsh_rounds": 3}


def with_gradients(output, inputs):
    return output, torch.autograd.grad((output * torch.linspace(-1, 1, output.shape[-1])).sum(), inputs)


@pytest.mark.parametrize(("keys", "window"), [(1, 2), (97, 2), (200, 33), (531, 130)])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("has_globals", [False, True])
@pytest.mark.parametrize(("causal", "cached"), [(False, 0), (True, 0), (True, 0.4)])
def test_the_window_equals_a_dense_mask(causal, cached, has_globals, padded, keys, window):
    torch.manual_seed(0)
    lengths = keys - int(cached * keys), keys, keys
    inputs = [torch.randn(3, 2, length, 8, requires_grad=True) for length in lengths]
    real = torch.ones(3, keys, dtype=torch.bool)
    if padded:
        real[1, 1 + keys // 2 :] = real[2, : keys // 3] = False
    is_global = real & (real.cumsum(1) <= 3 if causal else torch.rand(3, keys) < torch.tensor([[0], [0.1], [0.03]]))
    visibility = Visibility(causal, real if padded else None, window, is_global if has_globals else None)
    fast, (plain, _) = window_attention(*inputs, visibility, 0.0), reference_attention(*inputs, visibility)
    close(with_gradients(fast, inputs), with_gradients(plain, inputs))


def test_the_window_with_global_tokens_is_longformers():
    config = transformers.LongformerConfig(
        hidden_size=16, num_attention_heads=2, num_hidden_layers=1, attention_window=[8]
    )
    stock = randomize(transformers.models.longformer.modeling_longformer.LongformerSelfAttention(config, 0))
    for name in ("query", "key", "value"):  # it has projections of their own for the global tokens
        setattr(stock, f"{name}_global", getattr(stock, name))
    hidden, is_global = torch.randn(1, 120, 16), torch.isin(torch.arange(120), torch.tensor([0, 57]))[None]
    expected = stock(hidden, is_global * 1e4, torch.zeros_like(is_global), is_global, True)[0]
    heads = [part(hidden).view(1, 120, 2, 8).transpose(1, 2) for part in (stock.query, stock.key, stock.value)]
    close(window_attention(*heads, Visibility(window=4, is_global=is_global), 0.0).transpose(1, 2).flatten(2), expected)


@pytest.mark.parametrize("rounds", [1, 3])
def test_one_bucket_and_one_chunk_is_dense_attention_with_shared_keys(rounds):
    torch.manual_seed(0)
    query, value = (torch.randn(3, 2, 23, 8, requires_grad=True) for _ in range(2))
    real = torch.arange(23) < torch.tensor([[23], [9], [1]])
    config = tercet.TercetBertConfig(attention_pattern="lsh", lsh_buckets=1, lsh_rounds=rounds, attention_dropout=0)
    found = LSHAttention(config, 0)(query, query, value, Visibility(padding=real))
    scores = (query @ F.normalize(query, dim=-1).mT).masked_fill(torch.eye(23).bool(), -1e5)
    expected = scores.masked_fill(~real[:, None, None], -torch.inf).softmax(-1) @ value
    close(*(with_gradients(output * real[:, None, :, None], (query, value)) for output in (found, expected)))


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_gradient_of_hashed_attention_is_autograds_over_chunks_and_rounds(dropout):
    """A dense softmax in which a key counts once for each round that put it in the query's chunk or the one before."""
    config = tercet.TercetBertConfig(**LSH, lsh_buckets=6, attention_dropout=dropout)
    attention, real = LSHAttention(config, 0), torch.arange(40) < torch.tensor([[40], [21]])
    query, value = (torch.randn(2, 3, 40, 8, requires_grad=True) for _ in range(2))

    def hashed(query, key, value, visibility):
        torch.manual_seed(0)
        return attention(query, key, value, visibility)

    torch.manual_seed(0)
    if dropout:
        torch.randint(2**62, ())  # its seed is drawn first
    chunks = (attention._sort_by_hash(query.transpose(1, 2), real) // 3 % 40).argsort(-1) // 8
    behind = chunks[..., :, None] - chunks[..., None, :]
    counts = ((behind == 0) | (behind == 1)).sum(0) * real[:, None, None] * (1 - torch.eye(40))
    weights = (query @ F.normalize(query, dim=-1).mT + counts.add(1e-30).log()).softmax(-1)
    if dropout:
        dropped = weights_of(hashed, query, query, Visibility(padding=real)).detach()
        assert 0.1 < (dropped[counts == 1] == 0).float().mean() < 0.5
        weights = weights * (dropped / weights.detach()).masked_fill(counts == 0, 0)
    outputs = hashed(query, query, value, Visibility(padding=real)), weights @ value
    close(*(with_gradients(output * real[:, None, :, None], (query, value)) for output in outputs))


def test_hashing_finds_a_far_twin_and_weighs_the_rounds_by_what_they_found():
    torch.manual_seed(0)
    half, value = 6 * torch.randn(1, 1, 500, 32), torch.randn(1, 1, 1000, 32)
    config = tercet.TercetBertConfig(attention_pattern="lsh", lsh_rounds=4, max_position_embeddings=1000)
    query = torch.cat([half, half], dim=2)
    found = LSHAttention(config, 0).eval()(query, query, value, Visibility())
    assert ((found - value.roll(500, dims=2)).abs().amax(-1) < 0.01).float().mean() > 0.9


@pytest.mark.parametrize(("family", "fields"), [("bert", LSH), ("seq2seq", LSH), ("bert", WINDOW), ("gpt", WINDOW)])
def test_any_length_works_and_padding_changes_nothing(family, fields, tmp_path):
    model, lengths = small_model(family, max_position_embeddings=200, **fields), (131, 1, 8, 9, 100)
    batch = padded_batch(family, lengths)
    together = model(**batch).logits
    for row, length in enumerate(lengths):
        alone = model(**{name: values[row : row + 1, :length] for name, values in batch.items()}).logits
        close(together[row, :length], alone[0], 1e-4)
    model.save_pretrained(tmp_path)
    torch.manual_seed(5)
    close(type(model).from_pretrained(tmp_path)(**batch).logits, together, 1e-6)


def test_the_reported_weights_of_hashed_attention_give_its_output():
    model, seen = small_model("bert", **LSH), {}
    attention = model.model.layers[0].self_attn
    attention.pattern.register_forward_hook(
        lambda _, inputs, output: seen.setdefault("first", (inputs[2], output)) and None
    )
    weights = model(torch.arange(5, 42)[None], output_attentions=True).attentions[0]
    close(weights @ seen["first"][0], seen["first"][1])
    close(weights.sum(-1), torch.ones(1, 4, 37))


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize(("family", "fields"), [("bert", LSH), ("bert", WINDOW), ("gpt", WINDOW)])
def test_no_tensor_grows_with_the_square_of_the_length(family, fields):
    model, sizes = small_model(family, max_position_embeddings=2048, **fields).train(), []
    for length in (512, 2048):
        batch = padded_batch(family, (length, length - 9))
        with Largest() as largest:
            model(**batch, labels=batch["input_ids"], loss_only=True).loss.backward()
        sizes.append(largest.elements)
    assert sizes[1] <= 4.2 * sizes[0]


@pytest.mark.parametrize("global_tokens", [0, 3])
@pytest.mark.parametrize("family", ["gpt", "seq2seq"])
@pytest.mark.parametrize("prompt", [2, 70])
def test_a_windowed_cache_stops_growing_and_changes_nothing(family, global_tokens, prompt):
    fields = WINDOW | {"global_tokens": global_tokens, "max_position_embeddings": 120, "eos_token_id": None}
    model, batch = small_model(family, **fields), padded_batch("gpt", (prompt + 6, prompt, 1))
    batch = {name: values.flip(1) for name, values in batch.items()}
    for beams in (1, 2):
        settings = {"max_new_tokens": 20, "num_beams": beams, "return_dict_in_generate": True, "output_logits": True}
        cached, plain = (model.generate(**batch, use_cache=use, **settings) for use in (True, False))
        close(cached.logits, plain.logits, 1e-4)
        cache = cached.get("cache") or cached.past_key_values
        layers = getattr(cache, "self_attention_cache", cache).layers
        assert {layer.keys.shape[2] for layer in layers} == {5 - 1 + global_tokens}


def test_a_marked_token_reaches_past_the_window():
    model, ids = small_model("bert", **WINDOW | {"global_tokens": 0}), torch.arange(5, 45)[None]
    changed, marked = torch.cat([ids[:, :-1], ids[:, :1]], dim=1), (torch.arange(40) == 20)[None]
    close(model(ids).logits[0, 0], model(changed).logits[0, 0], 0)
    first, second = (model(one, global_attention_mask=marked).logits[0, 0] for one in (ids, changed))
    assert (first - second).abs().max() > 1e-4


def test_causal_hashing_is_refused_by_name():
    with pytest.raises(tercet.TercetError, match="'lsh' cannot be causal"):
        tercet.TercetGPTConfig(attention_pattern="lsh")


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["lsh,lsh_chunk_length=8", "window,sliding_window=4,global_tokens=1"])
def test_the_patterns_train_and_run_in_pipelines(pattern, files, tmp_path):
    shape = f"{SMALL},num_hidden_layers=2,attention_pattern={pattern}"
    metrics = tercet.train("bert", train_file=files.text, output_dir=tmp_path, config_overrides=shape, max_steps=150)
    assert metrics["loss"] < 2  # word frequencies alone give 2.5
    assert tercet.pipeline("fill-mask", tmp_path)("red cat runs today. " * 25 + "red [MASK] runs")[0]["score"] > 0.1


@pytest.mark.slow
def test_a_pretrained_bert_is_stretched_and_fine_tuned(tmp_path):
    """Its first two layers, to keep the step short."""
    name = "google-bert/bert-base-chinese"
    stock = transformers.BertForMaskedLM.from_pretrained(name, num_hidden_layers=2)
    stock.save_pretrained(tmp_path / "short")
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "short")
    rows = [{"text": "北京是中国的首都。" * (450 if number == 0 else 1), "label": number % 2} for number in range(2)]
    metrics = tercet.train(
        "classify",
        model_name_or_path=tmp_path / "short",
        config_overrides="max_position_embeddings=4096,attention_pattern=window,sliding_window=128,global_tokens=1",
        **{"train_file": rows, "validation_file": rows, "output_dir": tmp_path / "long", "num_train_epochs": 1},
    )
    assert metrics["cut"] == {}
    classify = tercet.pipeline("text-classification", tmp_path / "long")
    assert classify.tokenizer.model_max_length == 4096
    table, original = classify.model.model.embed_positions.weight, stock.bert.embeddings.position_embeddings.weight
    close(table[3584:], original, 1e-3)
    assert not torch.equal(table[3584:], original)
    # The texts differ only after 4,000 tokens. Two windowed layers reach 256, so only the global token can tell.
    first, second = (classify(rows[0]["text"] + ending)[0]["score"] for ending in ("北京" * 20, "难吃" * 20))
    assert abs(first - second) > 1e-5


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@pytest.mark.parametrize(("family", "fields"), [("bert", LSH), ("bert", WINDOW), ("gpt", WINDOW)])
def test_the_patterns_train_under_bf16(family, fields, device):
    model = small_model(family, max_position_embeddings=200, dropout=0, attention_dropout=0, **fields).to(device)
    batch = {name: values.to(device) for name, values in padded_batch(family, (150, 40)).items()}
    exact = model(**batch, labels=batch["input_ids"]).loss
    with torch.autocast(device, torch.bfloat16):
        rough = model(**batch, labels=batch["input_ids"]).loss
    close(rough, exact, 0.02)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(rough, list(model.parameters())))
