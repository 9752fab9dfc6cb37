from itertools import pairwise

import numpy as np
import pytest

from tercet.tasks.masked_lm.sentence_pairs import Spans, draw_pairs
from tercet.tokenization.templates import Template

CLS, SEP = -1, -2
TEMPLATE = Template.of_bert(CLS, SEP, texts=2)


@pytest.fixture
def corpus():
    """Each token is its own position, so a segment shows where it came from."""
    cuts = np.cumsum([0, *np.random.default_rng(0).integers(1, 15, size=600)]).tolist()
    sentences = list(pairwise(cuts))
    return Spans(np.arange(cuts[-1]), None, TEMPLATE), [sentences[start : start + 6] for start in range(0, 600, 6)]


def test_half_the_pairs_continue_and_half_come_from_another_document(corpus):
    spans, documents = corpus
    table = draw_pairs(spans, documents, 32, np.random.default_rng(0))
    labels, ends = table["next_sentence_label"], [document[-1][1] for document in documents]
    assert abs(2 * labels.sum() - len(labels)) <= 1
    for row, label in enumerate(labels):
        ids, segments = table["input_ids"][row], table["token_type_ids"][row]
        (cls, *first, sep), (*second, last) = ids[segments == 0], ids[segments == 1]
        assert (cls, sep, last) == (CLS, SEP, SEP)
        assert len(ids) <= 32
        homes = [set(np.searchsorted(ends, part, side="right")) for part in (first, second)]
        assert [len(home) for home in homes] == [1, 1]
        assert homes[0] != homes[1] if label else homes[0] == homes[1] and second[0] == first[-1] + 1


def test_a_long_paragraph_is_divided_between_words_and_loses_nothing():
    starts = np.arange(100) % 3 == 0
    parts = list(Spans(np.arange(100), starts, TEMPLATE).divide(0, 100, 14))
    assert [place for start, end in parts for place in range(start, end)] == list(range(100))
    assert all(starts[start] and end - start <= 14 for start, end in parts)
