import numpy as np
import pytest
from helpers import corpus_text
from hypothesis import given
from hypothesis import strategies as st

import tercet
from tercet.data.batching.ragged import Ragged, gather, plan_batches
from tercet.data.corpus.scan import HoldOut, RandomSample


def hold_out(records, share):
    candidates = HoldOut()
    for record in records:
        candidates.add(str(record), record)
    keys, validation = candidates.choose(share)
    return [record for record in records if str(record) not in keys], validation


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1), st.integers(1, 200), st.integers(0, 9))
def test_a_plan_holds_each_example_once_within_the_budget(pairs, budget, seed):
    lengths = np.array(pairs)
    plan = plan_batches(lengths, budget, np.random.default_rng(seed))
    assert sorted(np.concatenate(plan)) == list(range(len(pairs)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= budget for rows in plan)


def test_tight_batches_of_few_texts_have_little_padding():
    lengths = np.random.default_rng(0).integers(20, 256, (100, 1))
    usual, tight = (plan_batches(lengths, 2048, tight=tight) for tight in (False, True))
    assert sorted(np.concatenate(tight)) == list(range(100))
    paddings = [[len(rows) * lengths[rows].max() - lengths[rows].sum() for rows in plan] for plan in (usual, tight)]
    assert max(paddings[1]) <= 64 and sum(paddings[1]) < sum(paddings[0]) / 2 and len(tight) < 20


def test_real_sentence_pairs_need_little_padding():
    sides = [corpus_text(f"multi30k/train.{language}.gz").strip().split("\n") for language in ("en", "de")]
    lengths = np.array([[len(line.split()) + 1 for line in side] for side in sides]).T
    plan = plan_batches(lengths, 2048, np.random.default_rng(0))
    assert lengths.sum() / sum(len(rows) * lengths[rows].max(axis=0).sum() for rows in plan) > 0.95


def test_gathering_pads_each_column_in_its_own_way():
    rows = Ragged.from_rows([[5, 6, 7], [8], [9, 9]])
    batch = gather({"input_ids": rows, "labels": rows, "number": np.array([1, 2, 3])}, np.array([2, 1]), pad_id=4)
    assert {name: values.tolist() for name, values in batch.items()} == {
        "input_ids": [[9, 9], [8, 4]],
        "attention_mask": [[True, True], [True, False]],
        "labels": [[9, 9], [8, -100]],
        "number": [3, 2],
    }


@given(st.lists(st.integers(0, 30)).filter(lambda keys: len(set(keys)) > 1))
def test_a_split_loses_nothing_and_shares_no_key(keys):
    training, validation = hold_out(keys, 0.1)
    assert training and validation
    assert sorted(training + validation) == sorted(keys)
    assert not set(training) & set(validation)


def test_a_text_that_makes_up_most_of_a_corpus_is_not_the_one_held_out():
    for keys in (["a"] * 98 + ["b", "c"], ["b"] + ["a"] * 98 + ["c"], ["b", "c"] + ["a"] * 98):
        assert "a" not in hold_out(keys, 0.05)[1]


def test_one_example_cannot_be_split():
    with pytest.raises(tercet.TercetError, match="--validation_file"):
        hold_out(["a", "a"], 0.1)


def test_a_large_corpus_is_held_out_from_all_over_with_every_copy_of_each_text():
    records = [*range(50_000)] * 2
    validation = hold_out(records, 0.05)[1]
    assert len(validation) == 2 * len(set(validation)) == 1000
    assert np.histogram(validation, 5)[0].min() > 140
    assert set(hold_out(records[::-1], 0.05)[1]) == set(validation)


def test_the_sample_is_bounded_seeded_and_from_the_whole_corpus(monkeypatch):
    monkeypatch.setattr("tercet.data.corpus.scan.SAMPLE_CHARACTERS", 10_000)
    samples = RandomSample(), RandomSample()
    for sample in samples:
        for number in range(100_000):
            sample.add(number, 10 if number % 997 else 10**6)
    numbers, records = zip(*samples[0].numbered(), strict=True)
    assert samples[0].numbered() == samples[1].numbered()
    assert (len(records), numbers) == (1000, records)
    assert np.histogram(records, 5)[0].min() > 160
