import math

import pytest
import torch
from helpers import close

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
