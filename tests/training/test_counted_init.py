"""The start from counts: what is counted, what the vectors hold, and which runs get it."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from helpers import CHINESE, SMALL
from hypothesis import given
from hypothesis import strategies as st

import tercet
from tercet.architectures.loading import load
from tercet.data.batching.ragged import Ragged
from tercet.data.corpus.cooccurrence import count_followers, dice_coefficients
from tercet.options.groups import OptimizationOptions
from tercet.training.setup.counted_init import token_vectors
from tercet.training.setup.hyperparameters import ModelFacts, choose_hyperparameters
from tercet.training.setup.workload import Workload

TEXT = st.lists(st.integers(0, 5), max_size=7)
PAIRS = st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=12)
CLASSES, WORDS = 8, 10  # in each class


def entries(matrix):
    return {(row, column): value for row, column, value in zip(matrix.row, matrix.col, matrix.data, strict=True)}


def sides_of(pairs):
    return [Ragged.from_rows(side) for side in zip(*pairs, strict=True)]


def grammar():
    """Each class of words is followed by the next one."""
    generator = np.random.default_rng(0)
    classes = (generator.integers(CLASSES, size=(3000, 1)) + np.arange(6)) % CLASSES
    return WORDS * classes + generator.integers(WORDS, size=classes.shape)


def cosines(vectors):
    return (F.normalize(vectors) @ F.normalize(vectors).T).fill_diagonal_(-1)


@given(PAIRS)
def test_followers_are_counted_within_each_text(pairs):
    texts = [text for pair in pairs for text in pair]
    expected = Counter(two for text in texts for far in (1, 3) for two in zip(text, text[far:], strict=False))
    assert entries(count_followers(sides_of(pairs), 6, (1, 3))) == expected


@given(PAIRS)
def test_dice_is_that_of_the_formula(pairs):
    sources, targets = (Counter(one for text in side for one in set(text)) for side in zip(*pairs, strict=True))
    both = Counter((one, other) for source, target in pairs for one in set(source) for other in set(target))
    expected = {two: 2 * count / (sources[two[0]] + targets[two[1]]) for two, count in both.items() if count >= 2}
    assert entries(dice_coefficients(*sides_of(pairs), 6, min_pairs=2)) == pytest.approx(expected)


@given(PAIRS, st.sampled_from([1, 2]), st.sampled_from([4, 32]))
def test_any_corpus_gives_finite_vectors_that_all_differ(pairs, sides, width):
    vectors = token_vectors(sides_of(pairs)[:sides], 9, width, seed=0)
    assert vectors.isfinite().all()
    assert torch.pdist(vectors).min() > 0.05


def test_the_nearest_token_is_of_the_same_class():
    vectors = token_vectors([Ragged.from_rows(grammar())], 100, 32, seed=0)
    seen = CLASSES * WORDS
    assert (cosines(vectors)[:seen].argmax(1) // WORDS).tolist() == [word // WORDS for word in range(seen)]
    assert vectors[:seen].std().item() == pytest.approx(1, abs=0.05)
    assert vectors[seen:].std().item() == pytest.approx(1, abs=0.1)


def test_a_token_starts_near_the_class_of_its_translation():
    sources, seen = grammar(), CLASSES * WORDS
    vectors = token_vectors(
        [Ragged.from_rows(sources), Ragged.from_rows(seen + sources[:, ::-1])], 2 * seen, 32, seed=0
    )
    assert (cosines(vectors)[:seen, seen:].argmax(1) // WORDS).tolist() == [word // WORDS for word in range(seen)]


@pytest.mark.parametrize(
    ("change", "is_counted"),
    [
        ({}, True),
        ({"vocab_size": 999}, False),
        ({"hidden_size": 512}, False),
        ({"recipe": "paper"}, False),
        ({"may_count": False}, False),
    ],
)
def test_a_small_new_model_with_a_real_vocabulary_is_counted_unasked(change, is_counted):
    case = {"vocab_size": 1000, "hidden_size": 256, "recipe": "fast", "may_count": True} | change
    config = tercet.TercetGPTConfig(
        vocab_size=case["vocab_size"], hidden_size=case["hidden_size"], num_attention_heads=4
    )
    model = ModelFacts(config, case["recipe"], 20, may_count=case["may_count"])
    assert choose_hyperparameters(OptimizationOptions(), model, Workload(10**6, 10**4), 1000).counted_init == is_counted


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        ("seq2seq", "hidden_size=32,num_attention_heads=4,head_dim=16,num_key_value_heads=2"),
        ("gpt", SMALL + ",tie_word_embeddings=false"),
        ("bert", SMALL + ",embedding_size=16"),
    ],
)
def test_a_run_starts_from_the_counts_in_any_shape(task, shape, files, tmp_path):
    data = files.pairs if task == "seq2seq" else files.text
    options = {"config_overrides": shape, "max_steps": 1, "learning_rate": 1e-6, "max_eval_samples": 4}
    tercet.train(task, train_file=data, output_dir=tmp_path, counted_init=True, **options)
    model, tokenizer = load(str(tmp_path))
    red, blue, cat = (tokenizer.encode(f" {word}", add_special_tokens=False)[-1] for word in ("red", "blue", "cat"))
    similar = cosines(model.get_input_embeddings().weight.detach())
    if task == "seq2seq":  # whose words come in any order
        ids = {sign: tokenizer.encode(sign, add_special_tokens=False)[-1] for sign in CHINESE.values()}
        assert max(ids, key=lambda sign: similar[red, ids[sign]]) == "红"
    else:
        assert similar[red, blue] > max(0.8, similar[red, cat])
    assert yaml.safe_load((tmp_path / "run.yaml").read_text())["counted_init"] is True


def test_a_resumed_run_keeps_its_embeddings_and_their_rate(files, tmp_path):
    options = {"train_file": files.text, "config_overrides": SMALL, "max_steps": 12, "save_steps": 6}
    whole = tercet.train("gpt", output_dir=tmp_path / "whole", counted_init=True, **options)
    checkpoint = tmp_path / "whole/checkpoints/step-00000006"
    resumed = tercet.train("gpt", output_dir=tmp_path / "resumed", resume_from_checkpoint=checkpoint)
    assert resumed["loss"] == whole["loss"]


def test_a_pretrained_model_keeps_its_embeddings(gpt, files, tmp_path):
    with pytest.raises(tercet.TercetError, match="--counted_init is for a new model"):
        tercet.train(
            "gpt", train_file=files.text, output_dir=tmp_path, model_name_or_path=gpt.folder, counted_init=True
        )
