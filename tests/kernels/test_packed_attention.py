"""The GPU's variable-length attention. On a CPU, a loop over the sequences replaces torch's kernel."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from helpers import CLASSES, VARIANTS, padded_batch, small_model
from torch.nn.attention import varlen

from tercet.kernels.apply import fused_operations
from tercet.kernels.comparison import compared_operations
from tercet.kernels.varlen_attention import has_packed_attention

on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def one_by_one(query, key, value, query_offsets, key_offsets, max_queries, max_keys, window_size):
    assert query_offsets.dtype == key_offsets.dtype == torch.int32 and query_offsets[-1] == len(query)
    outputs = []
    for queries, keys in zip(pairwise(query_offsets.tolist()), pairwise(key_offsets.tolist()), strict=True):
        heads = query[slice(*queries)], key[slice(*keys)], value[slice(*keys)]
        assert len(heads[0]) <= max_queries and len(heads[1]) <= max_keys
        heads = [part.transpose(0, 1).float() for part in heads]
        outputs.append(F.scaled_dot_product_attention(*heads, is_causal=window_size == (-1, 0)).transpose(0, 1))
    return torch.cat(outputs).to(value.dtype)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
@pytest.mark.parametrize("parts", ["published", "rotary", "window"])
@pytest.mark.parametrize("family", CLASSES)
def test_packed_rows_give_the_gradients_of_masked_ones(family, parts, device, monkeypatch):
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("FlashAttention needs an Ampere GPU or a later one")
    calls, kernel = [], one_by_one if device == "cpu" else varlen.varlen_attn
    monkeypatch.setattr(varlen, "varlen_attn", lambda *inputs, **more: calls.append(1) or kernel(*inputs, **more))
    model = small_model(family, dropout=0.0, attention_dropout=0.0, **VARIANTS[parts]).to(device).train()
    batch = {name: values.to(device) for name, values in padded_batch(family).items()}
    labels = {
        "shift_labels" if family == "gpt" else "labels": batch["input_ids"].masked_fill(
            batch["attention_mask"] == 0, -100
        )
    }

    def gradient():
        with torch.autocast(device, torch.float16):
            loss = model(**batch, **labels, loss_only=True).loss
        return torch.cat([part.flatten() for part in torch.autograd.grad(100 * loss, list(model.parameters()))])

    masked = gradient()
    with fused_operations(model, "cuda"):
        assert (gradient() - masked).norm() < 0.01 * masked.norm()
    assert calls
    with compared_operations(model, "cuda") as differing:
        gradient()
    assert not differing


@pytest.mark.parametrize(
    ("kernel", "is_used"),
    [
        (one_by_one, True),
        (lambda query, *inputs, **more: 0 * one_by_one(query, *inputs, **more), False),
        (varlen.varlen_attn, False),
    ],
    ids=["right", "wrong", "absent"],
)
def test_the_kernel_is_used_only_where_it_runs_and_is_right(kernel, is_used, monkeypatch):
    monkeypatch.setattr(varlen, "varlen_attn", kernel)
    assert has_packed_attention.__wrapped__(torch.device("cpu")) == is_used


@on_a_gpu
def test_cuda_has_the_kernel_from_ampere_on():
    assert has_packed_attention(torch.device("cuda")) == (torch.cuda.get_device_capability() >= (8, 0))
