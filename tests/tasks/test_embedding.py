"""Trains sentence embeddings: the kinds of data, the losses, and the same gradient however a batch is split."""

import itertools
import json
import math
import os
import random
from functools import partial

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from helpers import CHINESE, LOOPBACK, ROOT, WORDS, close, run_python, small_model, write_lines
from safetensors.torch import load_file

import tercet
from tercet.data.batching.ragged import Ragged
from tercet.data.sources.source import Source
from tercet.distributed.ddp import backward_in_parts
from tercet.metrics.label_metrics import correlation_scores
from tercet.tasks.embedding.losses import (
    EmbeddingLoss,
    can_share_rows,
    cosent_loss,
    embed_packed,
    in_batch_loss,
    pack,
)
from tercet.tasks.embedding.processor import pair_by_cropping, pair_by_label, texts_of
from tercet.tasks.embedding.reader import Example, read_examples
from tercet.tasks.embedding.task import score_vectors
from tercet.tasks.embedding.vectors import embed_ids
from tercet.tasks.torch_engine import TorchEngine
from tercet.utils.hardware import to_tensors

PHRASES = random.Random(0).sample(list(itertools.combinations(WORDS, 4)), 200)
ENGLISH = [" ".join(words) + "." for words in PHRASES]
IN_CHINESE = ["".join(map(CHINESE.get, words)) + "。" for words in PHRASES]
SCORED = [(ENGLISH[n], IN_CHINESE[n - 1], len({*PHRASES[n]} & {*PHRASES[n - 1]})) for n in range(200)]
ROWS = {
    "scored pairs": SCORED,
    "matching pairs": list(zip(ENGLISH, IN_CHINESE, strict=True)),
    "triplets": [(ENGLISH[n], IN_CHINESE[n], IN_CHINESE[n - 1]) for n in range(200)],
    "labelled texts": [(text, "pet" if "cat" in text else "other") for text in ENGLISH],
    "plain texts": [(text,) for text in ENGLISH],
}
TINY = {"config_overrides": "hidden_size=32,num_attention_heads=2,num_hidden_layers=1,dropout=0", "precision": "fp32"}


def write_rows(path, rows):
    return write_lines(path, ["\t".join(map(str, row)) for row in rows])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedding")
    return {kind: write_rows(folder / f"{kind}.tsv", rows) for kind, rows in ROWS.items()}


def assert_same_weights(first, second, tolerance):
    close(load_file(first / "model.safetensors"), load_file(second / "model.safetensors"), tolerance)


# Reading


@pytest.mark.parametrize("kind", ROWS)
def test_the_kind_of_data_is_recognized_without_a_header(data, kind):
    examples = list(read_examples(Source(data[kind])))
    assert [example.kind for example in examples] == [kind] * 200
    assert examples[0].texts[0] == ENGLISH[0]


@pytest.mark.parametrize(
    ("header", "row", "texts", "score"),
    [
        ("id,similarity,a,b", '{n},"2,5",{english},{chinese}', (ENGLISH[0], IN_CHINESE[0]), 2.5),
        ("premise,hypothesis,label", "{english},{chinese},Neutral", (ENGLISH[0], IN_CHINESE[0]), 0.5),
        ("negative,answer,question", "No.,{chinese},{english}", (ENGLISH[0], IN_CHINESE[0], "No."), None),
    ],
)
def test_columns_are_found_by_name_and_content(tmp_path, header, row, texts, score):
    rows = [row.format(n=n, english=ENGLISH[n], chinese=IN_CHINESE[n]) for n in range(20)]
    first = next(read_examples(Source(write_lines(tmp_path / "rows.csv", [header, *rows]))))
    assert (first.texts, first.score) == (texts, score)


def test_lists_of_positives_and_negatives_lose_no_text(tmp_path):
    rows = [{"query": "q", "pos": ["a", "b"], "neg": ["x", "y", "z"]}, {"query": "r", "pos": ["c"], "neg": []}]
    texts = ["".join(example.texts) for example in read_examples(Source(write_lines(tmp_path / "rows.jsonl", rows)))]
    assert texts == ["qax", "qby", "qaz", "rcc"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("question", "answer", "votes"), *SCORED], {}, "is column votes the score"),
        ([(a, b, ("red", "blue")[score % 2]) for a, b, score in SCORED], {}, "does not say how similar"),
        ([(a, b, 1) for a, b, _ in SCORED], {}, "Every pair has the score 1"),
        ([*SCORED, ("A text.", "文本。", "high")], {}, "line 201: the score 'high' is not a number"),
        ([(a, ENGLISH[0], 4 - len({*a.split()} & {*ENGLISH[0].split()})) for a in ENGLISH], {}, "have lower scores"),
        (SCORED, {"fsdp": True}, "--fsdp does not apply to embed"),
        (SCORED, {"pipeline_stages": 2}, "--pipeline_stages does not apply to embed"),
    ],
)
def test_what_cannot_be_learnt_is_refused(tmp_path, rows, options, message):
    with pytest.raises(tercet.TercetError, match=message):
        tercet.train("embed", train_file=write_rows(tmp_path / "a.tsv", rows), output_dir=tmp_path / "m", **options)


def test_files_of_two_kinds_are_refused(tmp_path, data):
    with pytest.raises(tercet.TercetError, match=r"has triplets, but .* has scored pairs"):
        tercet.train("embed", train_file=[data["scored pairs"], data["triplets"]], output_dir=tmp_path / "m")


# Batches


def table_of(texts, keys):
    ids = Ragged.from_rows(texts)
    return {"input_ids": ids, "lengths": ids.lengths[:, None], "keys": np.array(keys)[:, None]}


def test_a_labelled_text_is_paired_with_another_text_of_its_label():
    labels = [7, 3, 7, 3, 7, 9]
    paired = pair_by_label(table_of([[row] * (row + 1) for row in range(6)], labels), np.random.default_rng(0))
    own, partners = texts_of(paired).padded(0)[:, 0].reshape(6, 2).T
    assert own.tolist() == sorted(partners) == list(range(6))
    assert [labels[row] for row in partners] == labels
    assert (own != partners).tolist() == [True] * 5 + [False]


def test_a_crop_is_a_stretch_of_at_least_half_the_text_between_the_special_tokens():
    table = table_of([[1, *range(10, 20), 2]] * 30, range(30))
    crops = texts_of(pair_by_cropping(table, 1, 1, np.random.default_rng(0)))
    for first, *body, last in (crops[row].tolist() for row in range(60)):
        assert (first, last) == (1, 2) and body == list(range(body[0], body[-1] + 1)) and 10 <= body[0] <= body[-1] < 20
    assert 7 <= crops.lengths.min() < crops.lengths.max() == 12


def random_texts(lengths):
    generator = np.random.default_rng(0)
    return Ragged.from_rows(generator.integers(5, 50, length) for length in lengths)


@pytest.mark.parametrize(
    ("fields", "rows"),
    [
        ({}, 3),
        ({"position_encoding": "rotary", "sentence_pooling": "cls"}, 3),
        ({"attention_pattern": "window", "sliding_window": 2, "sentence_pooling": "max"}, 6),
    ],
)
def test_packed_texts_get_the_vectors_that_they_get_alone(fields, rows):
    model, texts = small_model("bert", tercet.TercetBertModel, **fields), random_texts([3, 12, 5, 7, 2, 4])
    packed = to_tensors(pack(texts, 0, can_share_rows(model.config)), model.device)
    assert packed["input_ids"].shape == (rows, 12)
    alone = [embed_ids(TorchEngine(model), texts.select(np.array([row]))) for row in range(len(texts))]
    close(embed_packed(model, packed), torch.from_numpy(np.concatenate(alone)))


# Losses and metrics


def test_cosent_is_the_published_formula():
    vectors, scores = torch.randn(5, 2, 8, generator=torch.Generator().manual_seed(0)), [1.0, 3.0, 3.0, 0.5, 2.0]
    cosines = [(a @ b / a.norm() / b.norm()).item() for a, b in vectors]
    terms = [math.exp(20 * (cosines[j] - cosines[i])) for i in range(5) for j in range(5) if scores[i] > scores[j]]
    assert cosent_loss(vectors, torch.tensor(scores)).item() == pytest.approx(math.log(1 + sum(terms)), rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "forward", "backward"),
    [
        ([[1, 2], [3, 4], [5, 6]], [3, 3, 3], [3, 3, 3]),
        ([[1, 2], [1, 4], [5, 6]], [2, 2, 3], [2, 2, 3]),  # one anchor with two positives
        ([[1, 2], [2, 4], [5, 6]], [2, 2, 3], [2, 2, 3]),  # a positive that is another anchor
        ([[7, 7], [7, 7], [7, 7]], [1, 1, 1], [1, 1, 1]),  # one label
        ([[1, 2, 4], [3, 4, 9]], [4, 3], [2, 2]),  # a hard negative that is another positive
    ],
)
def test_a_match_is_never_a_negative(keys, forward, backward):
    """If all vectors are equal, a text's loss is the logarithm of the number of its candidates."""
    keys = torch.tensor(keys)
    assert in_batch_loss(torch.ones(*keys.shape, 4), keys).item() == pytest.approx(np.log(forward + backward).mean())


def test_spearman_gives_ties_their_mean_rank():
    assert correlation_scores([0.1, 0.2, 0.9, 1.0], [0, 1, 1, 5])["spearman"] == pytest.approx(math.sqrt(0.9))


def test_retrieval_counts_any_positive_of_a_query_and_no_tie():
    angles = {"q": 0, "far": 1.2, "near": 0.1, "r": 2, "s": 0.9, "other": 1.0, "t": 5, "twin": 1.2}
    pairs = [("q", "far"), ("q", "near"), ("s", "twin"), ("r", "other")]  # ranks: q 1, s 3 by a tie, r 3
    vectors = np.array([[math.cos(angles[text]), math.sin(angles[text])] for pair in pairs for text in pair])
    scores = score_vectors([Example(pair, None, None, None, "") for pair in pairs], vectors)
    assert scores == pytest.approx({"recall_at_1": 1 / 3, "mrr": (1 + 1 / 3 + 1 / 3) / 3})


# Training


def test_cached_gradients_are_those_of_one_graph_with_the_same_dropout():
    model, loss = small_model("bert", tercet.TercetBertModel, dropout=0.3).train(), EmbeddingLoss()
    parts = [
        to_tensors(
            pack(random_texts(lengths), 0, True) | {"keys": 10 * part + np.arange(4).reshape(2, 2)}, model.device
        )
        for part, lengths in enumerate([(3, 9, 4, 5), (6, 2, 8, 3), (5, 5, 7, 4)])
    ]

    def outcome(backward):
        torch.manual_seed(0)
        model.zero_grad()
        backward()
        return {name: weight.grad for name, weight in model.named_parameters()}, torch.rand(3)

    def in_one_graph():
        features = [loss.features(model, part) for part in parts]
        loss.loss({name: torch.cat([own[name] for own in features]) for name in features[0]}).backward()

    features_of = partial(loss.features, model)
    cached = outcome(lambda: backward_in_parts(Accelerator(cpu=True), parts, [1, 1, 1], features_of, loss.loss))
    close(cached, outcome(in_one_graph))


@pytest.mark.slow
def test_accumulation_and_two_processes_give_the_weights_of_one_pass(data, tmp_path):
    common = TINY | {"max_steps": 5, "batch_tokens": 100, "learning_rate": 1e-3}
    runs = {kind: common | {"train_file": data[kind]} for kind in ("scored pairs", "triplets")}
    runs["triplets"] |= {"gradient_accumulation_steps": 3}  # 5 rows in 2 × 3 micro-batches, so one is a filler
    listed = [("embed", options | {"output_dir": str(tmp_path / f"two {kind}")}) for kind, options in runs.items()]
    (tmp_path / "runs.json").write_text(json.dumps(listed))
    run_python(ROOT / "tests/forked_runs.py", tmp_path / "runs.json", env=os.environ | LOOPBACK)
    for kind, options in runs.items():
        for steps in (1, 2):
            folder = tmp_path / f"{steps} {kind}"
            tercet.train("embed", output_dir=folder, **options | {"gradient_accumulation_steps": steps})
            assert_same_weights(folder, tmp_path / f"two {kind}", 1e-4)
        assert json.loads((tmp_path / f"two {kind}/metrics.json").read_text())["world_size"] == 2


@pytest.mark.parametrize("kind", ["labelled texts", "plain texts"])
def test_a_resumed_run_ends_with_the_same_weights(data, tmp_path, kind):
    options = {"train_file": data[kind], "max_steps": 6, "batch_tokens": 700, "gradient_accumulation_steps": 2}
    options |= TINY | {"config_overrides": TINY["config_overrides"] + ".1"}
    whole = tercet.train("embed", output_dir=tmp_path / "whole", save_steps=3, **options)
    halfway = tmp_path / "whole/checkpoints/step-00000003"
    tercet.train("embed", output_dir=tmp_path / "resumed", resume_from_checkpoint=halfway, **options)
    assert whole["epochs"] > 1 and (halfway / "1_Pooling/config.json").exists()
    assert_same_weights(tmp_path / "whole", tmp_path / "resumed", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric"), [("scored pairs", "spearman"), ("matching pairs", "recall_at_1"), ("labelled texts", "mrr")]
)
def test_a_new_model_learns_what_tfidf_cannot_see(data, tmp_path, kind, metric):
    metrics = tercet.train("embed", train_file=data[kind], output_dir=tmp_path, max_steps=120, **TINY)
    assert metrics[metric] > max(0.7, metrics["baselines"]["tfidf"][metric])
    assert tercet.evaluate(tmp_path, data[kind])[metric] > 0.7


def test_a_run_that_damages_its_starting_model_delivers_the_start(data, tmp_path):
    files = dict.fromkeys(("train_file", "validation_file"), data["scored pairs"])
    start = tercet.train("embed", output_dir=tmp_path / "start", max_steps=60, **files, **TINY)
    assert set(start["baselines"]) == {"tfidf"}
    options = {"model_name_or_path": tmp_path / "start", "max_steps": 3, "learning_rate": 0.5, "precision": "fp32"}
    damaged = tercet.train("embed", output_dir=tmp_path / "damaged", **files, **options)
    assert damaged["baselines"]["start"]["spearman"] == pytest.approx(start["spearman"], abs=1e-4)
    assert_same_weights(tmp_path / "start", tmp_path / "damaged", 0)
    assert damaged["warning"].startswith("Training did not beat the starting model")
