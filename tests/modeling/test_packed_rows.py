"""Rows that hold several texts, marked by positions that restart or by a 4D mask, against each text alone."""

import pytest
import torch
from helpers import VARIANTS, close, needs_kernels, padded_batch, small_model
from transformers import AttentionInterface, DataCollatorWithFlattening, StaticCache
from transformers.models.llama.modeling_llama import eager_attention_forward

import tercet
from tercet.export.to_transformers import as_stock
from tercet.kernels.apply import fused_operations

LENGTHS = (70, 1, 1, 5, 38)  # together longer than the span of a window, so that only a band is computed
PARTS = VARIANTS | {
    "relative": {"position_encoding": "relative"},
    "global tokens": VARIANTS["window"] | {"global_tokens": 2},
}
NO_DROPOUT = {"dropout": 0, "attention_dropout": 0, "max_position_embeddings": 128}


@pytest.fixture(params=["sdpa", "eager", "own"])
def implementation(request, monkeypatch):
    monkeypatch.setitem(AttentionInterface._global_mapping, "own", eager_attention_forward)
    return request.param


def packed_row():
    generator = torch.Generator().manual_seed(0)
    texts = [torch.randint(5, 50, (length,), generator=generator) for length in LENGTHS]
    return texts, dict(DataCollatorWithFlattening()([{"input_ids": text.tolist()} for text in texts]))


def each_alone(model, texts):
    return torch.cat([model(text[None]).logits for text in texts], dim=1)


def block_mask(family, dtype):
    visible = torch.block_diag(*(torch.ones(length, length) for length in LENGTHS))
    visible = (visible.tril() if family == "gpt" else visible)[None, None].bool()
    return torch.where(visible, 0.0, -torch.inf) if dtype is torch.float else visible.to(dtype)


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("family", ["gpt", "bert"])
def test_packed_texts_do_not_see_each_other(family, parts, implementation):
    model = small_model(family, **NO_DROPOUT | PARTS[parts], attn_implementation=implementation)
    texts, batch = packed_row()
    expected = each_alone(model, texts)
    close(model(**batch).logits, expected)
    if parts != "global tokens":
        for dtype in (torch.bool, torch.long, torch.float):
            close(model(**batch, attention_mask=block_mask(family, dtype)).logits, expected)


@pytest.mark.parametrize("parts", ["rotary", "window"])
def test_each_row_is_packed_in_its_own_way(parts):
    model, (texts, batch) = small_model("gpt", **NO_DROPOUT | PARTS[parts]), packed_row()
    ids = batch["input_ids"].expand(2, -1)
    positions = torch.cat([batch["position_ids"], torch.arange(sum(LENGTHS))[None]])
    close(model(ids, position_ids=positions).logits, torch.cat([each_alone(model, texts), model(ids[:1]).logits]))
    close(model(ids, position_ids=positions[:1]).logits[1:], each_alone(model, texts))


@needs_kernels
@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("family", ["gpt", "bert"])
def test_the_kernels_leave_packed_texts_apart(family, has_mask):
    model, (texts, batch) = small_model(family, **NO_DROPOUT).train(), packed_row()
    expected = each_alone(model, texts)
    with fused_operations(model):
        close(model(**batch, attention_mask=block_mask(family, torch.bool) if has_mask else None).logits, expected)


@pytest.mark.slow
def test_a_packed_row_compiles_as_one_graph():
    model, (texts, batch) = small_model("gpt", **NO_DROPOUT | PARTS["rotary"]), packed_row()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    close(compiled(**batch, use_cache=False).logits, each_alone(model, texts))


def test_a_4d_mask_means_what_it_means_to_a_stock_model(implementation):
    """This one looks ahead, differs between the heads, and also holds a bias."""
    ours = small_model("gpt", **VARIANTS["rotary"], attention_bias=False, mlp_bias=False)
    stock, ids = as_stock(ours), padded_batch("gpt")["input_ids"]
    ours.set_attn_implementation(implementation)
    mask = torch.randn(3, 4, 9, 9).masked_fill(torch.rand(3, 4, 9, 9) < 0.3, torch.finfo(torch.float).min)
    mask[..., 4] = 0
    close(ours(ids, attention_mask=mask).logits, stock(ids, attention_mask=mask).logits)


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize("parts", ["rotary", "window"])
def test_a_4d_mask_works_with_a_cache(parts, is_static):
    model, ids = small_model("gpt", **PARTS[parts]), padded_batch("gpt")["input_ids"][:1]
    mask = torch.ones(1, 1, 12, 12).tril().bool()
    mask[..., 7:, 6] = False
    cache = StaticCache(model.config, 12) if is_static else None
    first = model(ids[:, :7], attention_mask=mask[:, :, :7, : 12 if is_static else 7], past_key_values=cache)
    cache = first.get("cache", first.get("past_key_values"))
    rest = model(ids[:, 7:], attention_mask=mask[:, :, 7:9, : 12 if is_static else 9], past_key_values=cache)
    close(torch.cat([first.logits, rest.logits], 1), model(ids, attention_mask=mask[:, :, :9, :9]).logits)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_a_query_that_sees_nothing_gives_finite_gradients(implementation, dtype):
    model, batch = small_model("bert", attn_implementation=implementation), padded_batch("bert")
    real = batch["attention_mask"].bool()
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        logits = model(batch["input_ids"], real[:, None, None] & real[:, None, :, None]).logits
    close(logits[real].float(), model(**batch).logits[real], 0.05 if dtype else 1e-5)
    assert torch.autograd.grad(logits[real].sum(), model.lm_head.weight)[0].isfinite().all()


@pytest.mark.parametrize("family", ["gpt", "bert"])
def test_a_classifier_finds_the_real_tokens_in_a_4d_mask(family):
    kind = tercet.TercetGPTForSequenceClassification if family == "gpt" else tercet.TercetBertForSequenceClassification
    model = small_model(family, kind, **{"classifier_pooling": "mean"} if family == "bert" else {})
    ids, real = padded_batch(family).values()
    mask = real[:, None, None].expand(3, 1, 9, 9)
    close(model(ids, mask.tril() if family == "gpt" else mask).logits, model(ids, real).logits)


def test_positions_beside_a_padding_mask_mark_no_texts():
    """Padding between two turns has position 1, and the second turn still sees the first, as in transformers."""
    ours = small_model("gpt", **VARIANTS["rotary"], attention_bias=False, mlp_bias=False)
    stock, real = as_stock(ours), torch.tensor([[0, 1, 1, 1, 0, 0, 1, 1, 1]])
    batch = {"attention_mask": real, "position_ids": (real.cumsum(1) - 1).masked_fill(real == 0, 1)}
    close(*(model(torch.arange(5, 14)[None], **batch).logits[real == 1] for model in (ours, stock)))


@pytest.mark.parametrize(
    ("family", "fields", "has_mask", "message"),
    [
        ("bert", {"attention_pattern": "lsh"}, False, "'lsh' cannot take packed texts"),
        ("bert", {"attention_pattern": "lsh"}, True, "'lsh' cannot take a 4D attention mask"),
        ("gpt", PARTS["global tokens"], True, "global tokens cannot take a 4D attention mask"),
        ("seq2seq", {}, False, "encoder-decoder cannot take packed texts"),
        ("seq2seq", {}, True, r"must have the shape \(batch, length\)"),
    ],
)
def test_what_would_not_keep_the_texts_apart_is_refused(family, fields, has_mask, message):
    model, (_, batch) = small_model(family, **NO_DROPOUT | fields), packed_row()
    if has_mask:
        batch = batch | {"attention_mask": block_mask(family, torch.bool), "position_ids": None}
    with pytest.raises(tercet.TercetError, match=message):
        model(**batch)
